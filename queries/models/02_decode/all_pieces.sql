-- Question: Of which pieces are the system text and a long first message made?
-- Row: a piece of a call's opening. Its hash is of its own text alone, with the values masked.
-- Key: call_key, piece_number
-- Kept as: view
WITH spread AS (
    SELECT
        call_key,
        generate_subscripts(piece_hashes, 1) AS piece_number,
        unnest(piece_hashes) AS piece_hash,
        unnest(piece_sizes) AS bytes,
        unnest(piece_places) AS place
    FROM replayed_calls
)

SELECT
    call_key, piece_number, piece_hash, bytes,
    section_of(place) AS section, item_of(place) AS item, block_of(place) AS block, byte_of(place) AS from_byte
FROM spread
