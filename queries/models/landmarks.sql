-- Question: Where in each prompt are the positions whose token counts the usage may reveal?
-- Row: a call with hashes.
-- Parameters: service, since_us, until_us
SELECT
    r.call_key AS call_key,
    max(bytes) AS end_bytes,
    max(bytes) FILTER (WHERE marked) AS mark_bytes,
    max(bytes) FILTER (WHERE marked AND flags & 2 <> 0) AS long_bytes,
    max(bytes) FILTER (WHERE marked AND exact_age <= t.long_s) AS old_mark_bytes,
    max(bytes) FILTER (WHERE stable_age IS NOT NULL) AS repeated_bytes,
    arg_max(stable_hash, bytes) FILTER (WHERE stable_age IS NOT NULL) AS repeated_hash
FROM reuse AS r
INNER JOIN traffic AS t ON r.call_key = t.call_key
GROUP BY r.call_key
