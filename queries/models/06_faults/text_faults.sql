-- Question: How much varying text does each call's opening hold ahead of fixed text, and where does that start?
-- Row: a call that fills in a spoiled template. `carried_bytes` is the system text that its earlier turns would hold
--   if each kept what was new in it, and `new_bytes` is this turn's own.
-- Key: call_number
-- Only if: SELECT 1 FROM spoiled_blocks LIMIT 1
-- Otherwise: SELECT call_number, template AS system_template, template AS message_template, moved_bytes AS system_bytes,
--   moved_bytes AS message_bytes, moved_bytes AS new_bytes, moved_bytes AS carried_bytes, moved_bytes AS template_age_s,
--   item AS spoiled_end_bytes, section, item, block, from_byte, to_byte FROM spoiled_blocks
WITH calls AS (
    SELECT
        b.call_number,
        max(CASE WHEN b.part = 'system' THEN b.template END) AS system_template,
        max(CASE WHEN b.part = 'message' THEN b.template END) AS message_template,
        max(CASE WHEN b.part = 'system' THEN b.moved_bytes ELSE 0 END) AS system_bytes,
        max(CASE WHEN b.part = 'message' THEN b.moved_bytes ELSE 0 END) AS message_bytes,
        max(CASE WHEN b.part = 'message' THEN p.bytes END) AS message_end_bytes
    FROM spoiled_blocks AS b
    LEFT JOIN positions AS p
        ON b.call_number = p.call_number AND b.section = p.section AND b.item = p.item AND b.block = p.block
    GROUP BY b.call_number
),

first_places AS (
    SELECT call_number, section, item, block, from_byte, to_byte
    FROM spoiled_blocks
    WHERE from_byte IS NOT NULL
    QUALIFY row_number() OVER (PARTITION BY call_number ORDER BY part DESC, blocks_past_fixed) = 1
)

SELECT
    c.call_number, c.system_template, c.message_template, c.system_bytes, c.message_bytes,
    CASE WHEN coalesce(l.changes_system, TRUE) THEN c.system_bytes ELSE 0 END AS new_bytes,
    -- Where no turn changes the text, the first turn's is all that there is to carry.
    CASE WHEN v.first_call IS NULL THEN c.system_bytes ELSE sum(new_bytes) OVER conversation END - new_bytes
        AS carried_bytes,
    t.start_s - lag(t.start_s) OVER same_template AS template_age_s,
    greatest(t.head_bytes, c.message_end_bytes) AS spoiled_end_bytes,
    f.section, f.item, f.block, f.from_byte, f.to_byte
FROM calls AS c
INNER JOIN traffic AS t ON c.call_number = t.call_number
LEFT JOIN turn_links AS l ON c.call_number = l.call_number
LEFT JOIN conversations AS v ON c.call_number = v.call_number
LEFT JOIN first_places AS f ON c.call_number = f.call_number
WINDOW
    conversation AS (
        PARTITION BY v.first_call ORDER BY c.call_number ROWS BETWEEN UNBOUNDED PRECEDING AND CURRENT ROW
    ),
    same_template AS (PARTITION BY t.stratum, c.system_template, c.message_template ORDER BY c.call_number)
