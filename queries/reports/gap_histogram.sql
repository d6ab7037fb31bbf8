-- Question: How are the gaps spread around the lifetimes?
-- Row: a service and a range of gaps, named by its upper end in seconds. The last has none.
-- Parameters: service, version, since_us, until_us
SELECT
    w.service AS service,
    CASE
        WHEN d.gap_s <= 1 THEN 1 WHEN d.gap_s <= 10 THEN 10 WHEN d.gap_s <= 30 THEN 30 WHEN d.gap_s <= 60 THEN 60
        WHEN d.gap_s <= 120 THEN 120 WHEN d.gap_s <= 300 THEN 300 WHEN d.gap_s <= 600 THEN 600
        WHEN d.gap_s <= 1800 THEN 1800 WHEN d.gap_s <= 3600 THEN 3600 WHEN d.gap_s <= 10800 THEN 10800
        WHEN d.gap_s <= 43200 THEN 43200
    END AS up_to_s,
    CAST(sum(w.stride) AS BIGINT) AS calls,
    CAST(sum(w.stride * d.exact_depth) AS BIGINT) AS shared_tokens
FROM depths AS d
INNER JOIN traffic AS t ON d.call_key = t.call_key
INNER JOIN workload_names AS w ON t.workload = w.workload
WHERE t.selected AND d.gap_s IS NOT NULL
GROUP BY w.service, up_to_s
ORDER BY w.service, up_to_s
