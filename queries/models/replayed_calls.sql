-- Question: Which calls are replayed?
-- Row: every call of a small stratum; of a large one, its sample and the calls around it.
-- Parameters: service, version, since_us, until_us, replay_limit
WITH taken AS (
    SELECT call_key, in_sample, segment
    FROM runs
    WHERE in_sample OR call_key IN (SELECT call_key FROM sample_context)
)

SELECT
    c.* EXCLUDE (is_selected, span_id, parent_span_id, source, output_tokens, cache_name, cache_expires_us),
    c.is_selected AND coalesce(t.in_sample, TRUE) AS selected,
    s.stride,
    -- Eight interleaved parts of the sample show, by their spread, how far it may be off.
    coalesce(t.segment // 3 % 8, 0) AS fold
FROM nearby_calls AS c
INNER JOIN strata AS s ON c.stratum = s.stratum
LEFT JOIN taken AS t ON c.call_key = t.call_key
WHERE s.stride = 1 OR t.call_key IS NOT NULL
