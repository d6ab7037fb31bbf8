-- Question: Under each layout that moves breakpoints, where are they, and how many tokens would an entry there hold?
-- Row: a breakpoint, or the position at which the turn before had its moving one, if its prefix is long enough to cache.
-- Key: layout, call_number, bytes
-- Kept as: view
WITH shared_ends AS (
    SELECT c.repair_set, p.call_number, p.bytes, p.section, p.item, p.block
    FROM repaired_calls AS c
    INNER JOIN positions AS p ON c.call_number = p.call_number AND c.shared_bytes = p.bytes
    WHERE p.workload IN (SELECT workload FROM layouts WHERE fixed_rule = 'split')
),

proposed AS (
    SELECT
        l.layout, p.call_number, p.workload, p.repair_set, p.bytes, p.prefix, p.tokens, p.sent_tokens, p.tolerance,
        p.until_next_s, p.unhashed_bytes, p.ends_head, p.is_shared_between_services, l.steps_back,
        t.min_tokens, t.max_cached_tokens,
        CASE
            WHEN b.layout IS NULL OR (t.has_held_history AND NOT p.in_opening) THEN FALSE
            WHEN b.split_byte IS NULL THEN p.inner_byte = 0
            -- Hashes show only roughly where the shared text ends, so each position up to there stands for the split.
            WHEN p.inner_byte > 0 THEN p.bytes <= coalesce(e.bytes, 0)
            -- A call whose shared part does not end in this block has nothing to split, and marks all of it.
            ELSE NOT coalesce(e.section = p.section AND e.item = p.item AND e.block = p.block, FALSE)
        END AS has_fixed_breakpoint,
        CASE l.moving_rule
            WHEN 'last_block' THEN p.is_last_block
            WHEN 'before_last_block' THEN p.is_before_last_block
            WHEN 'before_last_message' THEN p.is_before_last_message
            ELSE FALSE
        END AS has_moving_breakpoint,
        CASE l.moving_rule
            WHEN 'last_block' THEN p.was_last_block
            WHEN 'before_last_block' THEN p.was_before_last_block
            WHEN 'before_last_message' THEN p.was_before_last_message
            ELSE FALSE
        END AS had_moving_breakpoint,
        has_fixed_breakpoint OR has_moving_breakpoint OR (l.marks_previous_turn AND had_moving_breakpoint) AS is_marked,
        had_moving_breakpoint AND p.age_s IS NOT NULL AS may_hold_entry
    FROM repaired_positions AS p
    INNER JOIN traffic AS t ON p.call_number = t.call_number
    LEFT JOIN shared_ends AS e ON p.repair_set = e.repair_set AND p.call_number = e.call_number
    INNER JOIN layouts AS l ON p.workload = l.workload AND p.repair_set = l.repair_set
    LEFT JOIN fixed_breakpoints AS b
        ON p.workload = b.workload AND l.layout = b.layout
        AND p.section = b.section AND p.item = b.item AND p.block = b.block
    WHERE l.fixed_rule <> 'as_sent'
),

sized AS (
    SELECT
        p.*,
        CASE WHEN p.steps_back AND NOT p.has_fixed_breakpoint THEN coalesce(s.skipped_tokens, 0) ELSE 0 END
            AS tokens_back,
        tokens_to_midway(p.unhashed_bytes, p.sent_tokens, p.bytes) AS tokens_ahead
    FROM proposed AS p
    LEFT JOIN skipped_ends AS s ON p.workload = s.workload AND p.repair_set = s.repair_set AND p.prefix = s.prefix
    WHERE p.is_marked OR p.may_hold_entry
)

SELECT
    p.layout, p.call_number, p.workload, p.bytes, p.prefix, p.sent_tokens, p.tolerance, p.until_next_s,
    p.ends_head, p.is_shared_between_services,
    p.is_marked AS is_breakpoint,
    p.has_fixed_breakpoint AS is_fixed,
    CASE WHEN p.has_fixed_breakpoint THEN w.fixed_is_long ELSE w.moving_is_long END AS has_long_ttl,
    CAST(least(p.tokens + (p.tokens_ahead - p.tokens_back), p.max_cached_tokens) AS BIGINT) AS depth,
    CAST(p.tolerance + p.tokens_ahead AS BIGINT) AS depth_tolerance
FROM sized AS p
LEFT JOIN workloads AS w ON p.workload = w.workload
WHERE depth >= p.min_tokens
