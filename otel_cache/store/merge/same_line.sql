-- Question: Which lines were imported more than once: a log's under different hash keys, a session's under
-- different services, or a sum as it grew?
-- Row: One imported line, with the lowest key among the imports of that line.
--
-- A line's id depends on both, so only what was read from it can show this. Lines that read alike pair up in order.
WITH lines AS (
    SELECT call_key, {imported_under} AS imported_under, start_us,
        hash(
            coalesce(service, ''), coalesce(route, ''), coalesce(version, ''), coalesce(response_id, ''),
            coalesce(host, ''), coalesce(duration_us, -1), coalesce(input_tokens, -1),
            coalesce(cache_read_tokens, -1), coalesce(output_tokens, -1), operation, outcome
        ) AS reading
    FROM _sent_once
    WHERE source = 'exchange_log'
    UNION ALL
    -- The rest of an answer may have been written between the imports.
    SELECT call_key, {imported_under}, start_us,
        hash(coalesce(client, ''), coalesce(version, ''), coalesce(response_id, ''), coalesce(input_tokens, -1))
    FROM _sent_once
    WHERE source = 'session_file'
),

numbered AS (
    SELECT *, row_number() OVER (PARTITION BY start_us, reading, imported_under ORDER BY call_key) AS pair_number
    FROM lines
)

SELECT call_key, min(call_key) OVER (PARTITION BY start_us, reading, pair_number) AS line_key
FROM numbered
UNION ALL
SELECT call_key, min(call_key) OVER (PARTITION BY sum_key) AS line_key
FROM _sent_once
WHERE sum_key IS NOT NULL
