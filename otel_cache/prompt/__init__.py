"""A request body becomes a bounded, keyed fingerprint. Each module builds on those above it.

    parse      the body's sections, still as raw JSON, and its settings
    blocks     the sections as blocks in cache order, each with its place in the request
    tables     bounded tables of work already done
    masking    text without its times, ids and numbers
    pieces     keyed hashes of the parts of an opening, each alone
    opening    the system text or a first message: its masked digests, its values and its pieces
    digests    unkeyed digests of messages, and of a history of them
    positions  keyed, cumulative hashes at a position, and which blocks get one
    head       the positions in the tools and the system prompt; no text goes further than this
    outline    which blocks of a history get a position, and their flags, steps and places
    turns      the positions in the messages, and the links between turns
    memo       what earlier requests have already shown
    request    puts the fingerprint together

`diff` compares the text of two requests' blocks.
"""
