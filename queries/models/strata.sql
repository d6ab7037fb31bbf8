-- Question: Which calls take part in the replay, and are they so many that a sample stands for them?
-- Row: a service, route and model that is selected, or whose prompts start as a selected one's do.
-- Parameters: service, version, since_us, until_us, replay_limit
WITH counted AS (
    SELECT
        stratum,
        count(*) AS all_calls,
        bool_or(is_selected) AS has_selected,
        sum(CASE WHEN is_selected AND has_usage THEN 1 END) AS judged_calls,
        sum(CASE WHEN is_selected AND has_usage THEN input_tokens - cache_read_tokens END) AS unread_tokens,
        sum(CASE WHEN is_selected THEN input_cost_usd END) AS cost_usd,
        sum(CASE WHEN is_selected THEN uncached_cost_usd END) AS uncached_usd
    FROM nearby_calls
    GROUP BY stratum
),

openings AS (
    SELECT DISTINCT stratum, is_selected, head_hash, point_stable[1] AS first_hash
    FROM nearby_calls
    WHERE getvariable('service') IS NOT NULL AND key_id IS NOT NULL
),

relevant AS (
    SELECT *, sum(all_calls) OVER () AS total_calls, coalesce(getvariable('replay_limit'), 150000) AS call_limit
    FROM counted
    WHERE has_selected OR stratum IN (
        SELECT stratum
        FROM openings
        WHERE first_hash IN (SELECT first_hash FROM openings WHERE is_selected)
            OR head_hash IN (SELECT head_hash FROM openings WHERE is_selected AND head_hash <> 0)
    )
)

SELECT
    stratum, judged_calls, unread_tokens, cost_usd, uncached_usd,
    -- One run of calls in every `stride` is replayed: by default some 40,000, and 500 or more of each stratum.
    CAST(CASE
        WHEN total_calls <= call_limit THEN 1
        ELSE greatest(least(total_calls * 4 // call_limit, all_calls * 300 // call_limit), 1)
    END AS BIGINT) AS stride,
    greatest(all_calls // stride // 128, 1) AS run_length
FROM relevant
