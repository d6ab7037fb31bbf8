"""A request body becomes a bounded, keyed fingerprint. Each module builds on those above it.

    parse      the body's sections, still as raw JSON, and its settings
    blocks     the sections as blocks in cache order, each with its place in the request
    masking    text without its times, ids and numbers
    pieces     keyed hashes of the parts of an opening, each alone
    digests    unkeyed digests of blocks and messages; no text goes further than this
    positions  keyed, cumulative hashes at a few spots in the prompt
    memo       what earlier requests have already shown
    request    puts the fingerprint together

`diff` compares the text of two requests' blocks.
"""
