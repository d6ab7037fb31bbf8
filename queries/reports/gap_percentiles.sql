-- Question: How long after a prefix was last sent is it sent again?
-- Row: a service. A gap runs from the start of the latest call with the longest shared prefix.
-- Parameters: service, version, since_us, until_us
SELECT
    w.service AS service,
    CAST(sum(w.stride) AS BIGINT) AS hashed_calls,
    CAST(sum(CASE WHEN d.gap_s IS NOT NULL THEN w.stride ELSE 0 END) AS BIGINT) AS gap_count,
    quantile_cont(CASE WHEN t.call_key % 1000 < 1000 * w.even_share THEN d.gap_s END, 0.5) AS p50_s,
    quantile_cont(CASE WHEN t.call_key % 1000 < 1000 * w.even_share THEN d.gap_s END, 0.75) AS p75_s,
    quantile_cont(CASE WHEN t.call_key % 1000 < 1000 * w.even_share THEN d.gap_s END, 0.95) AS p95_s,
    min(t.short_s) AS short_life_s,
    max(t.long_s) AS long_life_s,
    max(w.stride) > 1 AS is_sampled,
    sum(w.stride * t.total_tokens) AS sent_tokens,
    sum(w.stride * d.depth_5m) AS reusable_5m,
    sum(w.stride * d.depth_30m) AS reusable_30m,
    sum(w.stride * d.depth_1h) AS reusable_1h,
    sum(w.stride * d.depth_12h) AS reusable_12h
FROM depths AS d
INNER JOIN traffic AS t ON d.call_key = t.call_key
INNER JOIN workload_names AS w ON t.workload = w.workload
WHERE t.selected
GROUP BY w.service
ORDER BY w.service
