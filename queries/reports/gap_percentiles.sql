-- Question: How long after a prefix was last sent is it sent again, and how much could each TTL serve?
-- Row: a service. A gap runs from the start of the latest call with the longest shared prefix.
-- Key: service
WITH reusable AS (
    SELECT
        call_number,
        max(CASE WHEN age_s <= 300 THEN tokens ELSE 0 END) AS within_5m,
        max(CASE WHEN age_s <= 1800 THEN tokens ELSE 0 END) AS within_30m,
        max(CASE WHEN age_s <= 3600 THEN tokens ELSE 0 END) AS within_1h,
        max(CASE WHEN age_s <= 43200 THEN tokens ELSE 0 END) AS within_12h
    FROM positions
    GROUP BY call_number
),

gaps AS (
    SELECT
        w.service, w.stride, d.gap_s, t.short_ttl_s, t.long_ttl_s, t.total_tokens,
        r.within_5m, r.within_30m, r.within_1h, r.within_12h,
        -- A percentile takes no weights, so strata that were sampled less are thinned to match the others.
        CASE WHEN lot_of(t.call_key) < w.even_share THEN d.gap_s END AS even_gap_s
    FROM depths AS d
    INNER JOIN reusable AS r ON d.call_number = r.call_number
    INNER JOIN traffic AS t ON d.call_number = t.call_number
    INNER JOIN workload_names AS w ON t.workload = w.workload
    WHERE t.is_selected
)

SELECT
    service,
    CAST(sum(stride) AS BIGINT) AS hashed_calls,
    CAST(sum(CASE WHEN gap_s IS NOT NULL THEN stride ELSE 0 END) AS BIGINT) AS gap_count,
    quantile_cont(even_gap_s, 0.5) AS p50_s,
    quantile_cont(even_gap_s, 0.75) AS p75_s,
    quantile_cont(even_gap_s, 0.95) AS p95_s,
    min(short_ttl_s) AS short_life_s,
    max(long_ttl_s) AS long_life_s,
    max(stride) > 1 AS is_sampled,
    sum(stride * total_tokens) AS sent_tokens,
    sum(stride * within_5m) AS reusable_5m,
    sum(stride * within_30m) AS reusable_30m,
    sum(stride * within_1h) AS reusable_1h,
    sum(stride * within_12h) AS reusable_12h
FROM gaps
GROUP BY service
ORDER BY service
