-- Question: Why does each workload miss, and what does each cause cost beyond a read?
-- Row: a workload, a cause and a place in the request, with up to three example calls.
-- Parameters: service, version, since_us, until_us
WITH grouped AS (
    SELECT
        workload, cause, detail, inferred, is_section,
        CASE WHEN moves THEN -1 ELSE place END AS fixed_place,
        min(place) AS first_place,
        max(place) AS last_place,
        min(from_byte) AS first_byte,
        max(to_byte) AS last_byte,
        count(*) AS calls,
        CAST(sum(tokens) AS BIGINT) AS missed_tokens,
        sum(cost_usd) AS missed_usd,
        min(start_us) AS first_us,
        max(start_us) AS last_us,
        avg(gap_s) AS mean_gap_s,
        max(turn_steps) AS longest_turn,
        max(provider_reason) AS stated_reason,
        count(provider_reason) AS stated_calls,
        arg_max(call_key, tokens * 1048576 + call_key % 1048576) AS largest_call,
        arg_min(call_key, start_us * 1024 + call_key % 1024) AS first_call,
        arg_max(call_key, start_us * 1024 + call_key % 1024) AS last_call
    FROM misses
    GROUP BY workload, cause, detail, inferred, is_section, fixed_place
),

examples AS (
    SELECT call_key, trace_id, call_site, approximate
    FROM nearby_calls
    WHERE call_key IN (
        SELECT largest_call FROM grouped UNION ALL SELECT first_call FROM grouped UNION ALL SELECT last_call FROM grouped
    )
)

SELECT
    g.*,
    largest.call_site AS call_site,
    coalesce(largest.approximate, FALSE) AS is_approximate,
    largest.trace_id AS largest_trace,
    earliest.trace_id AS first_trace,
    latest.trace_id AS last_trace
FROM grouped AS g
INNER JOIN examples AS largest ON g.largest_call = largest.call_key
INNER JOIN examples AS earliest ON g.first_call = earliest.call_key
INNER JOIN examples AS latest ON g.last_call = latest.call_key
ORDER BY g.missed_tokens DESC, g.cause, g.first_us, g.first_place
