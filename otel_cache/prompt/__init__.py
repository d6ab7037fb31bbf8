"""A request body becomes a bounded, keyed fingerprint. Each module builds on those above it.

    parse      the body's sections, still as raw JSON, and its settings
    blocks     the sections as blocks in cache order, each with its place in the request
    masking    text without its times, ids and numbers
    digests    unkeyed digests of blocks and messages; no text goes further than this
    positions  keyed, cumulative hashes at a few spots in the prompt
    memo       what earlier requests have already shown
    request    puts the fingerprint together

Another way to hash the same blocks belongs beside `positions`, for `request` to call.
`diff` compares the text of two requests' blocks.
"""
