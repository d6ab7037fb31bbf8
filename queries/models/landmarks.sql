-- Question: Where in each prompt are the positions whose token counts the usage may reveal?
-- Row: a call with hashes.
-- Parameters: service, since_us, until_us
SELECT
    r.call_key AS call_key,
    max(bytes) AS end_bytes,
    max(CASE WHEN marked THEN bytes END) AS mark_bytes,
    max(CASE WHEN marked AND asks_long THEN bytes END) AS long_bytes,
    max(CASE WHEN marked AND exact_age <= t.long_s THEN bytes END) AS old_mark_bytes,
    max(CASE WHEN stable_age IS NOT NULL THEN bytes END) AS repeated_bytes,
    arg_max(stable_hash, CASE WHEN stable_age IS NOT NULL THEN bytes END) AS repeated_hash
FROM reuse AS r
INNER JOIN traffic AS t ON r.call_key = t.call_key
GROUP BY r.call_key
