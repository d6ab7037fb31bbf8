-- Question: Where does a changed prompt part from the earlier ones?
-- Row: a call's `unstable` slice, if a value or the system text's order varies, or its `turn` slice.
--   `item` is NULL for a whole section.
-- Key: call_number, slice
-- Kept as: view
WITH breaks AS (
    SELECT call_number, 'unstable' AS slice, same_values_bytes AS same_bytes
    FROM diagnoses
    WHERE unstable_end > repeat_end AND unstable_cause = 'volatile_value'
    UNION ALL
    SELECT call_number, 'turn', same_content_bytes
    FROM diagnoses
    WHERE turn_end > unstable_end AND turn_cause IN ('history_trimmed', 'edited')
),

bracketed AS (
    SELECT
        b.call_number, b.slice, b.same_bytes, p.workload,
        min(CASE WHEN p.bytes > b.same_bytes THEN p.bytes END) AS changed_bytes,
        min(CASE WHEN p.adds_value THEN p.bytes END) AS first_value_bytes
    FROM breaks AS b
    INNER JOIN positions AS p ON b.call_number = p.call_number
    GROUP BY b.call_number, b.slice, b.same_bytes, p.workload
),

located AS (
    SELECT
        b.call_number, b.slice, b.workload, b.first_value_bytes, changed.section, changed.item, changed.block,
        -- Another conversation may have sent the same value by chance, as with a clock that shows minutes. Then
        -- the prompts part in the history, where no value lies.
        b.slice = 'turn' OR changed.adds_value AS is_the_place,
        -- A range of bytes is given only inside a block that is long enough to have positions of its own.
        CASE
            WHEN same.section = changed.section AND same.item = changed.item AND same.block = changed.block
                THEN same.inner_byte
            WHEN changed.inner_byte > 0 THEN 0
        END AS from_byte,
        from_byte + b.changed_bytes - b.same_bytes AS to_byte,
        -- Not every tool has a position, so the change may lie in one of those before this one.
        changed.section = 'tools' AND changed.item > coalesce(same.item + 1, 0) AS is_among_tools
    FROM bracketed AS b
    LEFT JOIN positions AS same ON b.call_number = same.call_number AND b.same_bytes = same.bytes
    LEFT JOIN positions AS changed ON b.call_number = changed.call_number AND b.changed_bytes = changed.bytes
),

usual_places AS (
    SELECT workload, section, item, block
    FROM located
    WHERE slice = 'unstable' AND is_the_place
    GROUP BY workload, section, item, block
    QUALIFY row_number() OVER (PARTITION BY workload ORDER BY count(*) DESC, item, section DESC, block) = 1
)

SELECT
    call_number, slice, section,
    CASE WHEN NOT is_among_tools THEN item END AS item,
    block, from_byte, to_byte
FROM located
WHERE is_the_place
UNION ALL
-- The others take the place that the workload's other calls show, or failing that their own first value.
SELECT
    l.call_number, l.slice, coalesce(u.section, v.section), coalesce(u.item, v.item), coalesce(u.block, v.block),
    NULL, NULL
FROM located AS l
LEFT JOIN usual_places AS u ON l.workload = u.workload
LEFT JOIN positions AS v ON l.call_number = v.call_number AND l.first_value_bytes = v.bytes
WHERE NOT l.is_the_place
UNION ALL
SELECT x.call_number, 'turn', x.section, x.item, x.block, x.from_byte, x.to_byte
FROM text_faults AS x
INNER JOIN diagnoses AS g ON x.call_number = g.call_number
WHERE g.turn_cause = 'volatile_text'
UNION ALL
SELECT g.call_number, 'unstable', p.section, p.item, p.block, NULL, NULL
FROM diagnoses AS g
INNER JOIN traffic AS t ON g.call_number = t.call_number
INNER JOIN shuffled_places AS p ON t.workload = p.workload
WHERE g.unstable_detail = 'system_shuffled'
