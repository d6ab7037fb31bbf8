-- Question: Where a moving breakpoint lands on a block that takes none, how much shorter is its entry?
-- Row: a prefix that ends with such a block, and the tokens back to the nearest block that takes one. The prefix
--   stands in for that block's, which later turns often have no position for.
-- Key: workload, repair_set, prefix
-- Only if: SELECT 1 FROM layouts WHERE steps_back LIMIT 1
-- Otherwise: SELECT workload, repair_set, workload AS prefix, 0e0 AS skipped_tokens FROM layouts WHERE FALSE
WITH distances AS (
    SELECT
        p.workload, p.repair_set, p.prefix,
        u.block_kind IS NOT NULL AS is_unmarkable,
        p.tokens - max(CASE WHEN u.block_kind IS NULL AND p.inner_byte = 0 THEN p.tokens ELSE 0 END) OVER (
            PARTITION BY p.repair_set, p.call_number ORDER BY p.bytes ROWS BETWEEN UNBOUNDED PRECEDING AND CURRENT ROW
        ) AS tokens_back
    FROM repaired_positions AS p
    LEFT JOIN unmarkable_kinds AS u ON p.workload = u.workload AND p.block_kind = u.block_kind
    WHERE p.workload IN (SELECT workload FROM layouts WHERE steps_back)
)

SELECT workload, repair_set, prefix, min(tokens_back) AS skipped_tokens
FROM distances
WHERE is_unmarkable
GROUP BY workload, repair_set, prefix
