-- Question: Which calls were hashed under one of several keys, so that their hashes cannot be compared?
-- Row: a recorded call with hashes, of a service that has more than one hash key, numbered in the order of time.
-- Key: call_number
-- Kept as: view
WITH numbered AS (
    SELECT call_key, row_number() OVER (ORDER BY start_us, call_key) AS call_number
    FROM recorded_calls
    WHERE key_id IS NOT NULL
        AND service IN (SELECT service FROM recorded_calls GROUP BY service HAVING min(key_id) <> max(key_id))
)

SELECT n.call_number, c.*
FROM recorded_calls AS c
INNER JOIN numbered AS n ON c.call_key = n.call_key
