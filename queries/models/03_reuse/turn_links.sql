-- Question: Which call was the previous turn of each conversation? No session id is needed.
-- Row: a call whose previous turn, or an earlier sending of the same history, was recorded.
-- Key: call_number
-- Kept as: view
WITH turns AS (
    SELECT service_id, turn_hash, min(call_number) AS first_call, min(start_s) AS first_s
    FROM traffic
    WHERE has_hashes
    GROUP BY service_id, turn_hash
),

candidates AS (
    SELECT t.call_number, turns.first_call AS previous_call, FALSE AS resends_history
    FROM traffic AS t
    INNER JOIN turns ON t.service_id = turns.service_id AND t.previous_turn_hash = turns.turn_hash
    WHERE turns.first_s <= t.start_s AND turns.first_call <> t.call_number
    UNION ALL
    -- A lone question recurs by chance; a question together with the answer before it does not.
    SELECT t.call_number, turns.first_call, TRUE
    FROM traffic AS t
    INNER JOIN turns ON t.service_id = turns.service_id AND t.turn_hash = turns.turn_hash
    WHERE turns.first_s < t.start_s AND t.previous_turn_hash IS NOT NULL
    UNION ALL
    SELECT call_number, previous_call, FALSE FROM held_history
)

SELECT
    c.call_number,
    arg_max(c.previous_call, c.resends_history) AS previous_call,
    bool_or(c.resends_history) AS resends_history
FROM candidates AS c
GROUP BY c.call_number
