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
        count(*) AS replayed,
        sum(tokens) AS replayed_tokens,
        sum(cost_usd) AS replayed_usd,
        min(start_us) AS first_us,
        max(start_us) AS last_us,
        quantile_cont(gap_s, 0.5) AS median_gap_s,
        max(turn_steps) AS longest_turn,
        max(provider_reason) AS stated_reason,
        count(provider_reason) AS replayed_stated,
        arg_max(call_key, tokens * 1048576 + call_key % 1048576) AS largest_call,
        arg_min(call_key, start_us * 1024 + call_key % 1024) AS first_call,
        arg_max(call_key, start_us * 1024 + call_key % 1024) AS last_call
    FROM misses
    GROUP BY workload, cause, detail, inferred, is_section, fixed_place
),

-- Rounding the running total keeps a sample's tokens adding up to the exact number that went unread.
weighted AS (
    SELECT
        g.*,
        w.token_weight * sum(g.replayed_tokens) OVER (
            PARTITION BY w.stratum ORDER BY g.largest_call, g.cause, g.fixed_place, g.detail, g.is_section
            ROWS BETWEEN UNBOUNDED PRECEDING AND CURRENT ROW
        ) AS running_tokens,
        CAST(round(running_tokens) - round(running_tokens - w.token_weight * g.replayed_tokens) AS BIGINT)
            AS missed_tokens,
        w.token_weight * g.replayed_usd AS missed_usd,
        CAST(round(w.call_weight * g.replayed) AS BIGINT) AS calls,
        CAST(round(w.call_weight * g.replayed_stated) AS BIGINT) AS stated_calls
    FROM grouped AS g
    INNER JOIN workloads AS w ON g.workload = w.workload
),

examples AS (
    SELECT call_key, trace_id, call_site, approximate
    FROM replayed_calls
    WHERE call_key IN (
        SELECT largest_call FROM grouped
        UNION ALL SELECT first_call FROM grouped
        UNION ALL SELECT last_call FROM grouped
    )
)

SELECT
    g.* EXCLUDE (replayed, replayed_tokens, replayed_usd, replayed_stated, running_tokens),
    largest.call_site AS call_site,
    coalesce(largest.approximate, FALSE) AS is_approximate,
    largest.trace_id AS largest_trace,
    earliest.trace_id AS first_trace,
    latest.trace_id AS last_trace
FROM weighted AS g
INNER JOIN examples AS largest ON g.largest_call = largest.call_key
INNER JOIN examples AS earliest ON g.first_call = earliest.call_key
INNER JOIN examples AS latest ON g.last_call = latest.call_key
ORDER BY g.missed_tokens DESC, g.cause, g.first_us, g.first_place
