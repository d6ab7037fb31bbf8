-- Question: Which prefixes' lengths in tokens did some call's usage report?
-- Row: a prefix and a kind of evidence: a write ends at a breakpoint, a total at the last block, a read at an entry.
-- Key: masked_prefix, evidence
-- Kept as: view
WITH direct AS (
    SELECT
        r.masked_prefix, t.workload, t.granularity,
        t.total_tokens * r.bytes / e.end_bytes AS tokens_by_bytes,
        t.takes_breakpoints AND t.read_tokens + t.written_tokens > 0 AS was_cached,
        CASE
            WHEN was_cached AND r.bytes = e.write_bytes THEN 'write'
            WHEN was_cached AND r.bytes = e.long_write_bytes AND t.reports_ttl AND t.long_written_tokens > 0
                THEN 'long_write'
            WHEN r.bytes = e.end_bytes THEN 'total'
            WHEN t.is_automatic AND r.bytes = e.read_bytes AND t.read_tokens > 0 THEN 'read'
        END AS evidence,
        CASE evidence
            WHEN 'write' THEN t.read_tokens + t.written_tokens
            WHEN 'long_write' THEN t.read_tokens + t.long_written_tokens
            WHEN 'total' THEN t.total_tokens
            -- A read is rounded down, by half the granularity on average.
            WHEN 'read' THEN t.read_tokens + t.granularity // 2
        END AS reported_tokens
    FROM reuse AS r
    INNER JOIN prompt_ends AS e ON r.call_number = e.call_number
    INNER JOIN traffic AS t ON r.call_number = t.call_number
    WHERE t.is_one_pass AND (r.is_breakpoint OR r.is_last_block)
),

unmatched_calls AS (
    SELECT
        t.call_number, t.read_tokens,
        t.total_tokens / e.end_bytes AS tokens_per_byte,
        t.previous_turn_hash IS NULL AND NOT t.has_held_history AS is_first_turn
    FROM traffic AS t
    INNER JOIN prompt_ends AS e ON t.call_number = e.call_number
    LEFT JOIN (SELECT DISTINCT workload, reported_tokens FROM direct WHERE evidence IN ('write', 'long_write')) AS w
        ON t.workload = w.workload AND t.read_tokens = w.reported_tokens
    WHERE t.is_one_pass AND t.takes_breakpoints AND t.read_tokens > 0 AND t.total_tokens > 0 AND w.workload IS NULL
),

-- A read of a size that no recorded write had ends at an earlier breakpoint: the one whose estimate is nearest.
unmatched_reads AS (
    SELECT
        r.masked_prefix, r.bytes * c.tokens_per_byte AS tokens_by_bytes, c.read_tokens AS reported_tokens,
        c.is_first_turn
    FROM reuse AS r
    INNER JOIN unmatched_calls AS c ON r.call_number = c.call_number
    WHERE r.was_marked AND r.age_s IS NOT NULL AND r.in_opening
    QUALIFY row_number() OVER (PARTITION BY r.call_number ORDER BY abs(ln(tokens_by_bytes / c.read_tokens))) = 1
),

reports AS (
    SELECT masked_prefix, evidence, granularity, tokens_by_bytes, reported_tokens FROM direct
    UNION ALL
    -- In mid-conversation, a read that recurs is the prefix's; a lone one is of a turn that went unrecorded.
    SELECT masked_prefix, 'read', 1, avg(tokens_by_bytes), reported_tokens
    FROM unmatched_reads
    GROUP BY masked_prefix, reported_tokens
    HAVING bool_or(is_first_turn) OR count(*) >= getvariable('recurring_read_min_calls')
)

SELECT
    masked_prefix, evidence,
    avg(reported_tokens) AS tokens,
    max(reported_tokens) - min(reported_tokens) + CASE WHEN evidence = 'read' THEN max(granularity) // 2 ELSE 0 END
        AS tolerance
FROM reports
-- Further from the estimate than any two texts differ, it was the count of another position.
WHERE reported_tokens
    BETWEEN tokens_by_bytes / getvariable('max_density_ratio') AND tokens_by_bytes * getvariable('max_density_ratio')
GROUP BY masked_prefix, evidence
-- The reports must agree. The least and the greatest may each be off by their framing.
HAVING max(reported_tokens)
    <= min(reported_tokens) * (1 + getvariable('values_token_share')) + 2 * getvariable('framing_tokens')
