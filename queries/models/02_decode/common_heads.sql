-- Question: Which routes mix several prompts, each common or dear enough to deserve its own advice?
-- Row: a head that opens several conversations, with a fair share of its stratum's calls or cost, but not nearly all.
-- Key: stratum, head_hash
-- Kept as: view
WITH turns AS (
    SELECT
        stratum, message_count,
        -- The orders of one text are no prompts of their own.
        CASE WHEN stratum + system_unordered_hash IN (SELECT shuffled_system FROM shuffled_systems) THEN 0
            ELSE head_hash END AS own_head_hash,
        sum(call_weight) AS calls,
        sum(call_weight * call_cost(input_cost_usd, input_tokens - cache_read_tokens)) AS cost
    FROM recorded_calls
    -- Other hash keys, and history held on the server, make one prompt look like several.
    WHERE is_selected AND stratum IN (
        SELECT stratum FROM recorded_calls
        GROUP BY stratum
        HAVING min(key_id) = max(key_id) AND count(previous_response_id) + count(conversation_hash) = 0
    )
    GROUP BY stratum, own_head_hash, message_count
),

heads AS (
    SELECT
        stratum, own_head_hash AS head_hash,
        -- Calls with the same number of messages belong to different conversations.
        max(calls) AS conversations,
        sum(calls) / sum(sum(calls)) OVER (PARTITION BY stratum) AS call_share,
        coalesce(sum(cost) / nullif(sum(sum(cost)) OVER (PARTITION BY stratum), 0), call_share) AS cost_share
    FROM turns
    GROUP BY stratum, own_head_hash
)

SELECT stratum, head_hash
FROM heads
WHERE head_hash <> 0
    AND conversations >= getvariable('common_head_min_conversations')
    AND cost_share <= getvariable('common_head_max_share')
    AND (call_share >= getvariable('common_head_min_share')
        OR cost_share >= greatest(getvariable('dear_min_share'), call_share * getvariable('dear_head_ratio')))
