-- Question: Which routes mix several prompts, each common enough to deserve its own advice?
-- Row: a head that opens several conversations, and a fair share of its stratum's calls but not nearly all.
-- Key: stratum, head_hash
-- Kept as: view
WITH turns AS (
    SELECT stratum, head_hash, message_count, count(*) AS calls
    FROM replayed_calls
    -- Other hash keys, and history held on the server, make one prompt look like several.
    WHERE is_selected AND stratum IN (
        SELECT stratum FROM replayed_calls
        GROUP BY stratum
        HAVING min(key_id) = max(key_id) AND count(previous_response_id) + count(conversation_hash) = 0
    )
    GROUP BY stratum, head_hash, message_count
),

heads AS (
    SELECT
        stratum, head_hash,
        -- Calls with the same number of messages belong to different conversations.
        max(calls) AS conversations,
        sum(calls) / sum(sum(calls)) OVER (PARTITION BY stratum) AS call_share
    FROM turns
    GROUP BY stratum, head_hash
)

SELECT stratum, head_hash
FROM heads
WHERE head_hash <> 0
    AND conversations >= getvariable('common_head_min_conversations')
    AND call_share BETWEEN getvariable('common_head_min_share') AND getvariable('common_head_max_share')
