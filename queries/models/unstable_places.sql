-- Question: Which places must be repaired before a workload's prefix is stable? A miss names only the first.
-- Row: a workload and a block whose values vary, or its tools if their values or order do.
-- Parameters: service, version, since_us, until_us
WITH spread AS (
    SELECT
        p.workload AS workload, s.stable_common_bytes AS repeated_bytes, p.tools_bytes AS tools_end,
        unnest(p.point_stable) AS prefix,
        unnest(p.point_values) AS values_hash,
        unnest(list_concat([0], p.point_values[:-2])) AS values_before,
        unnest(p.point_order) AS order_hash,
        unnest(p.point_bytes) AS bytes,
        unnest(p.point_place) AS place
    FROM prompts AS p
    INNER JOIN call_states AS s ON p.call_key = s.call_key
    WHERE s.selected AND s.workload IN (SELECT workload FROM workloads WHERE unstable_calls > 0)
),

-- The values hash is a sum over the blocks, so each step in it belongs to one of them.
steps AS (
    SELECT
        workload, prefix,
        CASE WHEN place % 10 = 0 THEN 0 ELSE place % 100000000000 END AS block_place,
        CASE
            WHEN place % 10 = 0 THEN values_hash + order_hash
            ELSE (values_hash - values_before + 281474976710656) % 281474976710656
        END AS own_values
    FROM spread
    WHERE bytes <= repeated_bytes AND (bytes = tools_end OR (place % 10 <> 0 AND values_hash <> values_before))
)

SELECT DISTINCT workload, block_place AS place
FROM steps
GROUP BY workload, prefix, block_place
HAVING min(own_values) <> max(own_values)
