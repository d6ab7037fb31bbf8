-- Question: Which arrangements of breakpoints are replayed for each workload, under each set of repairs?
-- Row: a workload and a layout. Workloads that are arranged alike share its number, and 0 is today's traffic.
--   `fixed_rule` is 'as_sent' for today's breakpoints, or the deepest role of `fixed_candidates` that is marked.
-- Key: workload, layout
WITH fixed_rules AS (
    SELECT workload, repair_set, unnest(['as_sent', 'head']) AS fixed_rule FROM repair_options
    UNION ALL
    SELECT workload, repair_set, role FROM fixed_candidates WHERE role IN ('example', 'split')
),

moving_rules AS (
    SELECT workload, repair_set, 'none' AS moving_rule, FALSE AS steps_back FROM repair_options
    UNION ALL
    SELECT workload, repair_set, moving_rule, steps_back FROM moving_candidates
),

combined AS (
    SELECT
        o.workload, o.repair_set, o.repairs, f.fixed_rule, m.moving_rule, m.steps_back,
        -- OpenAI never looks back from a breakpoint. Claude does, but only so far.
        m.moving_rule <> 'none'
            AND coalesce(w.cache_kind = 'implicit' OR w.longest_turn_steps >= w.look_back_steps, FALSE)
            AS marks_previous_turn
    FROM repair_options AS o
    INNER JOIN workloads AS w ON o.workload = w.workload
    INNER JOIN fixed_rules AS f ON o.workload = f.workload AND o.repair_set = f.repair_set
    INNER JOIN moving_rules AS m ON o.workload = m.workload AND o.repair_set = m.repair_set
    LEFT JOIN fixed_candidates AS h ON o.workload = h.workload AND o.repair_set = h.repair_set AND h.role = 'head'
    WHERE CASE
        -- A repair alone does nothing for a workload that caches nothing.
        WHEN f.fixed_rule = 'as_sent' THEN m.moving_rule = 'none' AND (o.repair_set = 0 OR w.marked_calls > 0)
        WHEN NOT w.takes_breakpoints THEN FALSE
        WHEN m.moving_rule <> 'none' THEN TRUE
        -- Where a moving breakpoint is sure to pay, layouts without one need no replay.
        WHEN w.resent_history_tokens > w.new_history_tokens * getvariable('sure_reads_per_write') THEN FALSE
        ELSE f.fixed_rule <> 'head' OR h.role IS NOT NULL
    END
)

SELECT
    *,
    -- Simpler layouts come first, and win a tie.
    dense_rank() OVER (
        ORDER BY
            repair_set,
            list_position(['none', 'last_block', 'before_last_block', 'before_last_message'], moving_rule),
            list_position(['as_sent', 'head', 'example', 'split'], fixed_rule)
    ) - 1 AS layout
FROM combined
