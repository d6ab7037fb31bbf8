-- Question: Which calls take part in the replay, and are they so many that a sample stands for them?
-- Row: a stratum (a service, route and model) that is selected, or whose prompts start as a selected one's do.
-- Key: stratum
WITH counted AS (
    SELECT
        stratum,
        count(*) AS calls,
        bool_or(is_selected) AS has_selected,
        coalesce(min(key_id) <> max(key_id), FALSE) AS has_several_keys,
        count(previous_response_id) > 0 AS names_responses,
        sum(call_cost(input_cost_usd, input_tokens - cache_read_tokens)) AS cost
    FROM nearby_calls
    GROUP BY stratum
),

relevant AS (
    SELECT
        stratum, calls, cost, has_several_keys, names_responses,
        sum(calls) OVER () AS all_calls,
        -- Half of the sample goes by calls, and half by cost.
        (calls / all_calls + coalesce(cost / nullif(sum(cost) OVER (), 0), calls / all_calls)) / 2 AS sample_share
    FROM counted
    WHERE has_selected OR stratum IN (SELECT stratum FROM related_strata)
)

SELECT
    stratum, calls, cost, has_several_keys, names_responses,
    -- On average, the sample takes one call in `stride`.
    CAST(CASE
        WHEN all_calls <= getvariable('replay_limit') THEN 1
        ELSE greatest(
            calls // greatest(
                CAST(round(sample_share * getvariable('sample_calls')) AS BIGINT), getvariable('stratum_min_calls')
            ),
            1
        )
    END AS BIGINT) AS stride,
    calls // stride // getvariable('stratum_min_runs') + 1 AS run_length
FROM relevant
