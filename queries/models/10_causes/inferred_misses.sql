-- Question: What can counts and timing alone say of a miss?
-- Row: a judged call without hashes, and the one cause inferred for its unread tokens.
-- Key: call_number
-- Kept as: view
WITH spaced AS (
    SELECT
        call_number, is_judged, start_s, billed_tokens, read_tokens, written_tokens, min_tokens,
        takes_breakpoints AND NOT in_implicit_mode AS needs_breakpoints,
        CASE WHEN long_written_tokens > 0 THEN long_ttl_s ELSE short_ttl_s END AS ttl_s,
        -- A table of counts may have no times at all.
        nullif(start_s, 0) - lag(start_s) OVER (PARTITION BY workload ORDER BY call_number) AS gap_s
    FROM traffic
    WHERE NOT has_hashes
)

SELECT
    call_number, gap_s,
    CASE
        WHEN read_tokens > 0 THEN 'first_seen'
        WHEN coalesce(written_tokens, 0) = 0 AND billed_tokens < min_tokens THEN 'below_minimum'
        WHEN written_tokens > 0 AND gap_s IS NULL AND start_s > 0 THEN 'first_seen'
        WHEN written_tokens > 0 AND gap_s > ttl_s THEN 'expired'
        WHEN written_tokens = 0 AND needs_breakpoints THEN 'not_marked'
        ELSE 'unexplained'
    END AS cause
FROM spaced
WHERE is_judged
