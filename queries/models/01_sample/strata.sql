-- Question: Which calls take part in the replay, and are they so many that a sample stands for them?
-- Row: a stratum (a service, route and model) that is selected, or whose prompts start as a selected one's do.
-- Key: stratum
WITH counted AS (
    SELECT
        stratum,
        count(*) AS calls,
        bool_or(is_selected) AS has_selected,
        sum(CASE WHEN is_selected AND has_usage THEN 1 END) AS judged_calls,
        sum(CASE WHEN is_selected AND has_usage THEN input_tokens - cache_read_tokens END) AS unread_tokens,
        sum(CASE WHEN is_selected THEN input_cost_usd END) AS billed_usd,
        sum(CASE WHEN is_selected THEN uncached_cost_usd END) AS uncached_usd
    FROM nearby_calls
    GROUP BY stratum
),

starts AS (
    SELECT DISTINCT stratum, is_selected, head_hash, point_stable[1] AS first_hash
    FROM nearby_calls
    WHERE getvariable('service') IS NOT NULL AND key_id IS NOT NULL
),

relevant AS (
    SELECT stratum, calls, judged_calls, unread_tokens, billed_usd, uncached_usd, sum(calls) OVER () AS all_calls
    FROM counted
    WHERE has_selected OR stratum IN (
        SELECT stratum
        FROM starts
        WHERE first_hash IN (SELECT first_hash FROM starts WHERE is_selected)
            OR head_hash IN (SELECT head_hash FROM starts WHERE is_selected AND head_hash <> 0)
    )
)

SELECT
    stratum, judged_calls, unread_tokens, billed_usd, uncached_usd,
    -- The sample takes one run of consecutive calls in every `stride`.
    CAST(CASE
        WHEN all_calls <= getvariable('replay_limit') THEN 1
        ELSE greatest(least(all_calls // getvariable('sample_calls'), calls // getvariable('stratum_min_calls')), 1)
    END AS BIGINT) AS stride,
    greatest(calls // stride // getvariable('stratum_min_runs'), 1) AS run_length
FROM relevant
