-- Question: Between which two positions does a changed prompt part from the earlier ones?
-- Row: a call and a slice (2: a value varies; 3: the previous turn changed).
-- Parameters: service, version, since_us, until_us
-- Kept as: view
WITH breaks AS (
    SELECT call_key, 2 AS slice, same_values_bytes AS same_bytes
    FROM diagnoses
    WHERE unstable_end > repeat_end AND unstable_cause = 'volatile_value'
    UNION ALL
    SELECT call_key, 3, same_content_bytes FROM diagnoses WHERE turn_end > unstable_end
),

bracketed AS (
    SELECT
        b.call_key AS call_key, b.slice AS slice,
        arg_max(p.place, CASE WHEN p.bytes <= b.same_bytes THEN p.bytes END) AS last_same,
        arg_min(p.place, CASE WHEN p.bytes > b.same_bytes THEN p.bytes END) AS first_changed,
        b.slice = 3 OR arg_min(p.adds_value, CASE WHEN p.bytes > b.same_bytes THEN p.bytes END) AS is_the_place,
        arg_min(p.place, CASE WHEN p.adds_value THEN p.bytes END) % 100000000000 AS first_value,
        min(CASE WHEN p.bytes > b.same_bytes THEN p.bytes END) - max(b.same_bytes) AS width
    FROM breaks AS b
    INNER JOIN positions AS p ON b.call_key = p.call_key
    GROUP BY b.call_key, b.slice
),

located AS (
    SELECT
        b.call_key AS call_key, b.slice, t.workload, b.is_the_place, b.first_value,
        b.first_changed % 100000000000 AS place,
        -- A range of bytes is given only inside a block long enough to have positions of its own.
        CASE
            WHEN NOT b.is_the_place THEN NULL
            WHEN b.last_same % 100000000000 = place THEN b.last_same // 100000000000
            WHEN b.first_changed > 100000000000 THEN 0
        END AS first_byte,
        first_byte + b.width AS last_byte,
        -- Not every tool has a position, so the change may lie in one of those before this one.
        b.first_changed % 10 = 0 AND b.first_changed // 10 > coalesce(b.last_same // 10 + 1, 0) AS among_tools
    FROM bracketed AS b
    INNER JOIN traffic AS t ON b.call_key = t.call_key
),

-- Another conversation may have sent the same value by chance, as with a clock that shows minutes. Then only
-- the history is lost, and the place is the one that the workload's other calls show.
usual AS (
    SELECT workload, arg_max(place, calls * 1000 - place % 1000) AS usual_place
    FROM (
        SELECT workload, place, count(*) AS calls FROM located WHERE slice = 2 AND is_the_place GROUP BY workload, place
    ) AS counted
    GROUP BY workload
)

SELECT
    l.call_key, l.slice, l.first_byte, l.last_byte, l.among_tools,
    CASE WHEN l.is_the_place THEN l.place ELSE coalesce(u.usual_place, l.first_value) END AS break_place
FROM located AS l
LEFT JOIN usual AS u ON l.workload = u.workload
