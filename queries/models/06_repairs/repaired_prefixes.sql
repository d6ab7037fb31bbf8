-- Question: Under each set of repairs, what is each prefix, and how long ago and how soon is it sent again?
-- Row: a position under a set of repairs other than the empty one.
-- Key: repair_set, call_number, bytes
-- Kept as: view
WITH repaired AS (
    -- A prefix's name and its length are both sums, so the changes of several repairs add up.
    SELECT
        o.repair_set, p.call_number, p.bytes,
        CAST(p.prefix + coalesce(sum(r.prefix - p.prefix), 0) AS BIGINT) AS prefix,
        p.tokens + coalesce(sum(r.tokens - p.tokens), 0) AS tokens,
        coalesce(sum(r.added_tokens), 0) AS added_tokens,
        coalesce(sum(r.uncertain_tokens), 0) AS uncertain_tokens
    FROM positions AS p
    INNER JOIN repair_options AS o ON p.workload = o.workload
    INNER JOIN repair_sets AS s ON o.repair_set = s.repair_set
    LEFT JOIN repairs AS r ON s.repair = r.repair AND p.call_number = r.call_number AND p.bytes = r.bytes
    WHERE o.repair_set > 0
    GROUP BY o.repair_set, p.call_number, p.bytes, p.prefix, p.tokens
)

SELECT
    r.*,
    t.start_s - lag(t.start_s) OVER same_prefix AS age_s,
    lead(t.start_s) OVER same_prefix - t.start_s AS wait_s
FROM repaired AS r
INNER JOIN traffic AS t ON r.call_number = t.call_number
-- Each service makes its own repairs.
WINDOW same_prefix AS (PARTITION BY r.prefix, r.repair_set, t.service_id ORDER BY r.call_number)
