-- Question: What does the replay expect each call to read today, without looking at its reported read?
-- Row: a judged call with hashes.
-- Parameters: service, version, since_us, until_us
-- Kept as: view
SELECT
    s.call_key AS call_key, c.service, c.response_id, c.trace_id, s.start_us, s.beyond_replay,
    s.read_tokens AS cache_read_tokens,
    CAST(round(coalesce(p.read_today, 0)) AS BIGINT) AS predicted_read_tokens
FROM call_states AS s
INNER JOIN replayed_calls AS c ON s.call_key = c.call_key
LEFT JOIN (SELECT * FROM profiles WHERE layout = 0) AS p ON s.call_key = p.call_key
WHERE s.judged AND s.hashed
