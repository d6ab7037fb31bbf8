-- Question: Where do values vary behind another fault, which keeps `unstable_places` from seeing them?
-- Row: a workload with varying text, tools or scope, and a block of its opening.
-- Key: workload, section, item, block
-- Only if: SELECT 1 FROM text_faults UNION ALL SELECT 1 FROM tool_faults UNION ALL SELECT 1 FROM scope_faults LIMIT 1
-- Otherwise: SELECT workload, section, item, block FROM unstable_places WHERE FALSE
WITH block_ends AS (
    SELECT
        t.workload, p.section, p.item, p.block, p.section_values_hash,
        -- The fixed text that it belongs to.
        coalesce(CASE WHEN p.in_head THEN x.system_template ELSE x.message_template END, p.section_hash) AS text_hash,
        lag(p.section_values_hash, 1, 0) OVER (PARTITION BY p.call_number, p.in_head ORDER BY p.bytes) AS values_before
    FROM kept_positions AS p
    INNER JOIN traffic AS t ON p.call_number = t.call_number
    LEFT JOIN text_faults AS x ON p.call_number = x.call_number
    WHERE t.is_selected AND p.in_opening AND NOT p.in_tools AND p.inner_byte = 0 AND (
        x.call_number IS NOT NULL OR t.call_number IN (SELECT call_number FROM tool_faults)
        OR t.stratum IN (SELECT stratum FROM scope_faults)
    )
)

SELECT DISTINCT workload, section, item, block
FROM block_ends
WHERE section_values_hash <> values_before
GROUP BY workload, section, item, block, text_hash
HAVING count(DISTINCT section_values_hash) >= getvariable('text_min_variants')
