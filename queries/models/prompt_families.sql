-- Question: Which routes mix several prompts, each common enough to deserve its own advice?
-- Row: a prompt head that opens at least five conversations and a tenth of its route's calls.
-- Parameters: service, version, since_us, until_us
-- Kept as: view
WITH turns AS (
    SELECT stratum, head_hash, message_count, count(*) AS calls
    FROM replayed_calls
    -- Other hash keys, and history held on the server, make one prompt look like several.
    WHERE selected AND stratum IN (
        SELECT stratum FROM replayed_calls
        GROUP BY stratum
        HAVING min(key_id) = max(key_id) AND count(previous_response_id) + count(conversation_hash) = 0
    )
    GROUP BY stratum, head_hash, message_count
),

heads AS (
    SELECT
        stratum, head_hash,
        max(calls) AS conversations,
        sum(calls) / sum(sum(calls)) OVER (PARTITION BY stratum) AS call_share
    FROM turns
    GROUP BY stratum, head_hash
)

SELECT stratum, head_hash
FROM heads
WHERE head_hash <> 0 AND conversations >= 5 AND call_share BETWEEN 0.1 AND 0.95
