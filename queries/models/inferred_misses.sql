-- Question: What can counts and timing alone say of a miss?
-- Row: a judged call without hashes, and the one cause inferred for its unread tokens.
-- Parameters: service, version, since_us, until_us
-- Kept as: view
WITH spaced AS (
    SELECT
        *,
        -- A table of counts may have no times at all.
        (nullif(start_us, 0) - lag(start_us) OVER (PARTITION BY workload ORDER BY start_us, call_key)) / 1e6
            AS pause_s
    FROM traffic
    WHERE NOT hashed
)

SELECT
    call_key, pause_s,
    CASE
        WHEN read_tokens > 0 THEN 'first_seen'
        WHEN coalesce(written_tokens, 0) = 0 AND billed_tokens < minimum THEN 'below_minimum'
        WHEN written_tokens > 0 AND pause_s IS NULL AND start_us > 0 THEN 'first_seen'
        WHEN written_tokens > 0 AND pause_s > CASE WHEN written_long_tokens > 0 THEN long_s ELSE short_s END
            THEN 'expired'
        WHEN written_tokens = 0 AND needs_markers AND NOT marks_itself THEN 'not_marked'
        ELSE 'unexplained'
    END AS inferred_cause
FROM spaced
WHERE judged
