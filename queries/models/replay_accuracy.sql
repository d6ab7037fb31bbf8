-- Question: How far is the replay of the unchanged traffic from the bill?
-- Row: a workload. `error_usd` is predicted minus billed; no call's own reported read is used.
-- Parameters: service, version, since_us, until_us
WITH predicted AS (
    SELECT
        o.workload AS workload,
        sum(
            o.total_tokens * o.input_price + o.today_write_end * (o.write_price - o.input_price)
            + o.today_long_end * (o.long_price - o.write_price)
            -- Only a best-effort cache is allowed its measured share of random misses.
            - CASE WHEN o.caches_all THEN r.delivered_share ELSE 1 END * (
                o.expected * (o.write_price - o.read_price)
                + least(o.expected, o.today_long_end) * (o.long_price - o.write_price)
            )
            - o.billed_usd
        ) AS sampled_error_usd
    FROM outcomes AS o
    INNER JOIN reliability AS r ON o.workload = r.workload
    GROUP BY o.workload
)

SELECT
    w.*,
    p.sampled_error_usd * w.cost_weight AS error_usd,
    r.is_measured, r.delivered_share, r.unforeseen_reads, r.reads
FROM workloads AS w
LEFT JOIN predicted AS p ON w.workload = p.workload
LEFT JOIN reliability AS r ON w.workload = r.workload
