-- Question: How long after a prefix was last sent is it sent again?
-- Row: a service. A gap runs from the start of the latest call with the longest shared prefix.
-- Parameters: service, version, since_us, until_us
SELECT
    w.service AS service,
    count(*) AS hashed_calls,
    count(d.gap_s) AS gap_count,
    quantile_cont(d.gap_s, 0.5) AS p50_s,
    quantile_cont(d.gap_s, 0.75) AS p75_s,
    quantile_cont(d.gap_s, 0.95) AS p95_s,
    min(t.short_s) AS short_life_s,
    max(t.long_s) AS long_life_s,
    sum(t.total_tokens) AS sent_tokens,
    sum(d.depth_5m) AS reusable_5m,
    sum(d.depth_30m) AS reusable_30m,
    sum(d.depth_1h) AS reusable_1h,
    sum(d.depth_12h) AS reusable_12h
FROM depths AS d
INNER JOIN traffic AS t ON d.call_key = t.call_key
INNER JOIN workload_names AS w ON t.workload = w.workload
WHERE t.selected
GROUP BY w.service
ORDER BY w.service
