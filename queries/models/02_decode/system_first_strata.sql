-- Question: Which automatic caches, with no rule on it, put the system text ahead of the tools?
-- Row: a stratum whose reads mostly say so, on calls that repeat only one of the two while it is cached.
-- Key: stratum
-- Kept as: view
-- Only if: SELECT 1 FROM replayed_calls WHERE first_section IS NULL AND tools_bytes > 0 AND encoding > 1 LIMIT 1
-- Otherwise: SELECT stratum FROM strata WHERE FALSE
WITH sized AS (
    SELECT
        stratum, call_key, start_us, system_hash, system_values_hash,
        coalesce(short_ttl_s, getvariable('assumed_ttl_s')) AS ttl_s,
        coalesce(min_tokens, 0) * point_bytes[-1] / input_tokens AS min_bytes,
        point_order[1] AS first_tools_order,
        point_order[tools_position] AS tools_order,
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
        coalesce(seconds(start_us - lag(start_us) OVER same_system) <= ttl_s, FALSE) AS repeats_system,
        coalesce(seconds(start_us - lag(start_us) OVER same_tools) <= ttl_s, FALSE) AS repeats_tools,
        coalesce(seconds(start_us - lag(start_us) OVER same_first_tools) <= ttl_s, FALSE) AS repeats_first_tools
    FROM sized
    WINDOW
        same_system AS (PARTITION BY stratum, system_hash, system_values_hash ORDER BY start_us, call_key),
        same_tools AS (PARTITION BY stratum, tools_order ORDER BY start_us, call_key),
        same_first_tools AS (PARTITION BY stratum, first_tools_order ORDER BY start_us, call_key)
)

-- Whichever comes first is read if it repeats, and nothing is read behind it if it does not. Bytes only estimate
-- tokens, so half of a section stands for all of it.
SELECT stratum
FROM compared
GROUP BY stratum
HAVING avg(CASE
    WHEN repeats_tools AND NOT repeats_system AND read_bytes < tools_bytes / 2 AND tools_bytes >= min_bytes THEN 1
    WHEN repeats_tools AND NOT repeats_system AND read_bytes > system_bytes + tools_bytes / 2 THEN 0
    WHEN repeats_system AND NOT repeats_tools AND read_bytes < system_bytes / 2 AND system_bytes >= min_bytes THEN 0
    WHEN repeats_system AND NOT repeats_tools
        AND read_bytes > CASE WHEN repeats_first_tools THEN tools_bytes + system_bytes / 2 ELSE first_tools_bytes END
        THEN 1
END) > 1 / 2
