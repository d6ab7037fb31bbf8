-- Question: Which places must be mended before a workload's prefix is stable? A miss names only the first.
-- Row: a workload and a block whose `values` vary, its tools as a whole if their values or order do, or its system
--   text if its `order` does. The range of bytes holds every varying value, and is NULL where it may run to the
--   block's end.
-- Key: workload, section, item, block, varies
WITH varying AS (
    SELECT
        t.workload,
        p.section,
        CASE WHEN p.section <> 'tools' THEN p.item END AS item,
        CASE WHEN p.section <> 'tools' THEN p.block END AS block,
        min(greatest(p.inner_byte - p.added_bytes, 0)) AS from_byte,
        max(p.inner_byte) AS to_byte,
        CASE WHEN p.section = 'tools'
            THEN min(t.tools_values_hash + p.order_hash) <> max(t.tools_values_hash + p.order_hash)
            ELSE min(p.added_values_hash) <> max(p.added_values_hash) END AS differs
    FROM kept_positions AS p
    INNER JOIN traffic AS t ON p.call_number = t.call_number
    INNER JOIN depths AS d ON p.call_number = d.call_number
    WHERE t.is_selected AND t.workload IN (SELECT workload FROM workloads WHERE unstable_calls > 0)
        AND p.bytes <= d.common_masked_bytes
        AND CASE WHEN p.section = 'tools' THEN p.ends_tools ELSE p.added_values_hash <> 0 END
        AND NOT (t.is_shuffled AND p.in_head AND NOT p.in_tools)
    GROUP BY t.workload, p.content_hash, p.section, p.item, p.block
)

SELECT
    v.workload, v.section, v.item, v.block, 'values' AS varies,
    CASE WHEN min(v.to_byte) > 0 THEN min(v.from_byte) END AS from_byte,
    CASE WHEN min(v.to_byte) > 0 THEN max(v.to_byte) END AS to_byte
FROM varying AS v
WHERE v.differs
GROUP BY v.workload, v.section, v.item, v.block
UNION ALL
SELECT workload, section, item, block, 'order', NULL, NULL FROM shuffled_places WHERE still_varies
