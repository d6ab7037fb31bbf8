-- Question: Which call was the previous turn of each conversation? No session id is needed.
-- Row: a call whose previous turn, or an earlier sending of the same history, was recorded.
-- Parameters: service, since_us, until_us
WITH turns AS (
    SELECT service_id, turn_hash, arg_min(call_key, start_us) AS first_key, min(start_us) AS first_us
    FROM traffic
    WHERE hashed
    GROUP BY service_id, turn_hash
),

candidates AS (
    SELECT t.call_key AS call_key, turns.first_key AS previous_key, FALSE AS resent
    FROM traffic AS t
    INNER JOIN turns ON t.service_id = turns.service_id AND t.previous_turn_hash = turns.turn_hash
    WHERE turns.first_us <= t.start_us AND turns.first_key <> t.call_key
    UNION ALL
    -- A lone question recurs by chance; a question together with the answer before it does not.
    SELECT t.call_key, turns.first_key, TRUE
    FROM traffic AS t
    INNER JOIN turns ON t.service_id = turns.service_id AND t.turn_hash = turns.turn_hash
    WHERE turns.first_us < t.start_us AND t.previous_turn_hash IS NOT NULL
    UNION ALL
    SELECT call_key, previous_key, FALSE FROM held_history
)

SELECT call_key, arg_max(previous_key, resent) AS previous_call, bool_or(resent) AS same_history
FROM candidates
GROUP BY call_key
