-- Question: When did a trace run, and in which service?
-- Row: a trace whose id starts with the given text; at most two.
-- Key: trace_id
SELECT
    trace_id,
    min(start_us) AS first_us,
    max(start_us) AS last_us,
    CASE WHEN min(service) = max(service) THEN min(service) END AS only_service
FROM selected_calls
WHERE starts_with(trace_id, getvariable('trace_id'))
GROUP BY trace_id
ORDER BY trace_id
LIMIT 2
