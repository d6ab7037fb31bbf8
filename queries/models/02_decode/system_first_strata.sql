-- Question: Which automatic caches, with no rule on it, put the system text ahead of the tools?
-- Row: a stratum whose reads mostly say so, on calls that repeat only one of the two.
-- Key: stratum
-- Kept as: view
-- Only if: SELECT 1 FROM replayed_calls WHERE first_section IS NULL AND tools_bytes > 0 AND encoding > 1 LIMIT 1
-- Otherwise: SELECT stratum FROM strata WHERE FALSE
WITH sized AS (
    SELECT
        stratum, call_key, start_us, system_hash, system_values_hash,
        point_order[1] AS first_tools_hash,
        point_order[tools_position] AS tools_hash,
        point_bytes[1] AS first_tools_bytes,
        tools_bytes,
        head_bytes - tools_bytes AS system_bytes,
        cache_read_tokens * point_bytes[-1] / input_tokens AS read_bytes
    FROM replayed_calls
    WHERE first_section IS NULL AND coalesce(cache_kind, 'automatic') = 'automatic' AND encoding > 1
        AND has_usage AND input_tokens > 0 AND tools_bytes > 0 AND head_bytes > tools_bytes
),

compared AS (
    SELECT
        *,
        lag(call_key) OVER (PARTITION BY stratum, system_hash, system_values_hash ORDER BY start_us, call_key)
            IS NOT NULL AS repeats_system,
        lag(call_key) OVER (PARTITION BY stratum, tools_hash ORDER BY start_us, call_key) IS NOT NULL AS repeats_tools,
        lag(call_key) OVER (PARTITION BY stratum, first_tools_hash ORDER BY start_us, call_key) IS NOT NULL
            AS repeats_first_tools
    FROM sized
)

-- Whichever comes first is read if it repeats, and nothing is read behind it if it does not. Bytes only estimate
-- tokens, so half of a section stands for all of it.
SELECT stratum
FROM compared
GROUP BY stratum
HAVING avg(CASE
    WHEN repeats_tools AND NOT repeats_system AND read_bytes < tools_bytes / 2 THEN 1
    WHEN repeats_tools AND NOT repeats_system AND read_bytes > system_bytes + tools_bytes / 2 THEN 0
    WHEN repeats_system AND NOT repeats_tools AND read_bytes < system_bytes / 2 THEN 0
    WHEN repeats_system AND NOT repeats_tools
        AND read_bytes > CASE WHEN repeats_first_tools THEN tools_bytes + system_bytes / 2 ELSE first_tools_bytes END
        THEN 1
END) > 1 / 2
