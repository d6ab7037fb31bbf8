-- Question: Why was each input token not read from the cache?
-- Row: a slice of one call's unread tokens, with its one cause. A call's slices add up to what it did not read.
-- Parameters: service, version, since_us, until_us
-- Kept as: view
WITH slices AS (
    SELECT
        t.call_key AS call_key, t.workload, t.start_us, t.miss_reason, n.slice AS slice, NOT t.hashed AS inferred,
        t.input_price, t.read_price, t.write_price, t.long_price, t.billed_usd,
        t.read_tokens + coalesce(t.written_tokens, 0) AS write_end,
        t.read_tokens + t.written_long_tokens AS long_end,
        CASE n.slice
            WHEN 1 THEN t.read_tokens WHEN 2 THEN d.repeat_end WHEN 3 THEN d.unstable_end
            ELSE coalesce(d.turn_end, t.read_tokens)
        END AS from_token,
        CASE n.slice
            WHEN 1 THEN d.repeat_end WHEN 2 THEN d.unstable_end WHEN 3 THEN d.turn_end ELSE t.billed_tokens
        END AS to_token,
        CASE n.slice
            WHEN 1 THEN d.repeat_cause WHEN 2 THEN d.unstable_cause WHEN 3 THEN d.turn_cause
            ELSE coalesce(i.inferred_cause, 'first_seen')
        END AS cause,
        CASE WHEN n.slice = 3 THEN d.turn_detail END AS detail,
        coalesce(e.gap_s, i.pause_s) AS gap,
        e.turn_steps,
        CASE WHEN cause = 'below_minimum' AND e.marked_end < e.exact_depth THEN e.marked_place ELSE e.exact_place END
            AS shared_place,
        k.previous_call IS NOT NULL AND e.exact_depth > e.head_end AS in_history
    FROM traffic AS t
    LEFT JOIN diagnoses AS d ON t.call_key = d.call_key
    LEFT JOIN depths AS e ON t.call_key = e.call_key
    LEFT JOIN turn_links AS k ON t.call_key = k.call_key
    LEFT JOIN inferred_misses AS i ON t.call_key = i.call_key
    CROSS JOIN (SELECT unnest([1, 2, 3, 4]) AS slice) AS n
    WHERE t.judged
)

SELECT
    s.call_key AS call_key, s.workload, s.start_us, s.slice AS slice, s.cause, s.detail, s.inferred,
    s.miss_reason AS provider_reason, s.gap AS gap_s, s.turn_steps,
    s.to_token - s.from_token AS tokens,
    -- After the read come the long write, the short write and plain input, in that order.
    CASE WHEN s.billed_usd IS NOT NULL THEN
        (s.to_token - s.from_token) * (s.input_price - s.read_price)
        + greatest(least(s.to_token, s.write_end) - s.from_token, 0) * (s.write_price - s.input_price)
        + greatest(least(s.to_token, s.long_end) - s.from_token, 0) * (s.long_price - s.write_price)
    END AS cost_usd,
    CASE
        WHEN s.cause IN ('scope_changed', 'settings_changed') THEN NULL
        WHEN s.cause = 'reordered' OR s.detail IN ('tools_removed', 'tools_added') OR b.among_tools THEN 0
        WHEN s.slice = 1 THEN s.shared_place % 100000000000
        ELSE b.break_place
    END AS place,
    -- The place stands for its whole section.
    coalesce(s.cause = 'reordered' OR s.detail IN ('tools_removed', 'tools_added') OR b.among_tools, FALSE)
        AS is_section,
    -- A place that moves with each turn would split one fault into many.
    coalesce(CASE WHEN s.slice = 1 THEN s.in_history ELSE s.slice = 3 AND place % 10 = 2 END, FALSE) AS moves,
    CASE WHEN s.slice = 1 AND s.shared_place > 100000000000 THEN 0 WHEN place = b.break_place THEN b.first_byte END
        AS from_byte,
    CASE
        WHEN s.slice = 1 THEN nullif(s.shared_place // 100000000000, 0) WHEN place = b.break_place THEN b.last_byte
    END AS to_byte
FROM slices AS s
LEFT JOIN break_places AS b ON s.call_key = b.call_key AND s.slice = b.slice
WHERE s.to_token > s.from_token
