-- Question: Between which two positions does a changed prompt part from the earlier ones?
-- Row: a call and a slice (2: a value varies; 3: the previous turn changed).
-- Parameters: service, version, since_us, until_us
-- Kept as: view
WITH breaks AS (
    SELECT call_key, 2 AS slice, same_values_bytes AS same_bytes FROM diagnoses WHERE unstable_end > repeat_end
    UNION ALL
    SELECT call_key, 3, same_content_bytes FROM diagnoses WHERE turn_end > unstable_end
),

bracketed AS (
    SELECT
        b.call_key AS call_key, b.slice AS slice,
        arg_max(p.place, CASE WHEN p.bytes <= b.same_bytes THEN p.bytes END) AS last_same,
        arg_min(p.place, CASE WHEN p.bytes > b.same_bytes THEN p.bytes END) AS first_changed,
        min(CASE WHEN p.bytes > b.same_bytes THEN p.bytes END) - max(b.same_bytes) AS width
    FROM breaks AS b
    INNER JOIN positions AS p ON b.call_key = p.call_key
    GROUP BY b.call_key, b.slice
)

SELECT
    call_key, slice,
    first_changed % 100000000000 AS break_place,
    -- A range of bytes is given only inside a block long enough to have positions of its own.
    CASE
        WHEN last_same % 100000000000 = break_place THEN last_same // 100000000000
        WHEN first_changed > 100000000000 THEN 0
    END AS first_byte,
    first_byte + width AS last_byte,
    -- Not every block has a position, so the change may lie in one of the blocks before this one.
    first_changed // 10 % 1000000
        > CASE WHEN last_same % 10 = first_changed % 10 THEN last_same // 10 % 1000000 + 1 ELSE 0 END
        AND first_changed % 10 = 0 AS among_tools
FROM bracketed
