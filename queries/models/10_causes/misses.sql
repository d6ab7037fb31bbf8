-- Question: Why was each input token not read from the cache, and what did that cost?
-- Row: a slice of one call's unread tokens, with its one cause. A call's slices add up to what it did not read.
-- Key: call_number, slice
-- Kept as: view
WITH repeats AS (
    SELECT
        g.call_number, t.read_tokens, g.repeat_end, g.repeat_cause,
        -- Where the shared part ends, or the breakpoint if that is what came too early.
        CASE
            WHEN g.repeat_cause = 'below_minimum' AND d.breakpoint_depth < d.exact_depth THEN d.breakpoint_bytes
            ELSE d.exact_bytes
        END AS bytes,
        g.repeat_cause IN ('breakpoint_misplaced', 'not_marked') AND g.repeat_end >= t.min_tokens
            AND d.gap_s <= t.long_ttl_s AS could_be_read,
        s.previous_call IS NOT NULL AND d.exact_depth > d.head_depth AS in_history
    FROM diagnoses AS g
    INNER JOIN traffic AS t ON g.call_number = t.call_number
    INNER JOIN depths AS d ON g.call_number = d.call_number
    INNER JOIN call_states AS s ON g.call_number = s.call_number
    WHERE g.repeat_end > t.read_tokens
),

changes AS (
    SELECT
        call_number, 'unstable' AS slice, repeat_end AS from_token, unstable_end AS to_token,
        unstable_cause AS cause, unstable_detail AS detail
    FROM diagnoses
    UNION ALL
    SELECT call_number, 'turn', unstable_end, turn_end, turn_cause, turn_detail FROM diagnoses
),

slices AS (
    SELECT
        r.call_number, 'repeat' AS slice, r.read_tokens AS from_token, r.repeat_end AS to_token,
        r.repeat_cause AS cause,
        CASE WHEN w.workload IS NOT NULL AND r.could_be_read THEN 'block_grows' END AS detail,
        p.section, p.item, p.block,
        CASE WHEN p.inner_byte > 0 THEN 0 END AS from_byte, nullif(p.inner_byte, 0) AS to_byte,
        r.in_history AS place_moves
    FROM repeats AS r
    LEFT JOIN positions AS p ON r.call_number = p.call_number AND r.bytes = p.bytes
    LEFT JOIN growing_calls AS w
        ON p.call_number = w.call_number AND p.section = w.section AND p.item = w.item AND p.block = w.block
    UNION ALL
    SELECT
        c.call_number, c.slice, c.from_token, c.to_token, c.cause, c.detail,
        CASE
            WHEN c.detail = 'system_shuffled' THEN b.section
            WHEN c.cause IN ('reordered', 'tool_set_changed') OR c.detail IN ('tools_removed', 'tools_added')
                THEN 'tools'
            ELSE b.section
        END,
        b.item, b.block, b.from_byte, b.to_byte,
        c.cause IN ('history_trimmed', 'edited') AND b.section = 'messages'
    FROM changes AS c
    -- The other causes lie in the tools as a whole, or outside the prompt.
    LEFT JOIN break_places AS b
        ON c.call_number = b.call_number AND c.slice = b.slice
        AND coalesce(c.detail, '') NOT IN ('tools_removed', 'tools_added')
    UNION ALL
    SELECT
        t.call_number, 'new', coalesce(g.turn_end, t.read_tokens), t.billed_tokens,
        coalesce(i.cause, 'first_seen'), NULL,
        NULL, NULL, NULL, NULL, NULL, FALSE
    FROM traffic AS t
    LEFT JOIN diagnoses AS g ON t.call_number = g.call_number
    LEFT JOIN inferred_misses AS i ON t.call_number = i.call_number
    WHERE t.is_judged
)

SELECT
    s.call_number, s.slice, s.from_token, s.cause, s.detail, s.section, s.item, s.block, s.from_byte, s.to_byte,
    coalesce(s.place_moves, FALSE) AS place_moves,
    coalesce(d.gap_s, i.gap_s) AS gap_s,
    d.turn_steps,
    s.to_token - s.from_token AS tokens,
    -- The bill had the read ended where the slice starts, less the bill had it ended where the slice ends.
    CASE WHEN t.billed_usd IS NOT NULL THEN
        prompt_cost(
            t.billed_tokens, s.from_token, t.read_tokens + t.long_written_tokens, t.cached_tokens,
            t.input_price, t.read_price, t.long_write_price, t.write_price
        ) - prompt_cost(
            t.billed_tokens, s.to_token, t.read_tokens + t.long_written_tokens, t.cached_tokens,
            t.input_price, t.read_price, t.long_write_price, t.write_price
        )
        + audio_surcharge(t.billed_tokens, s.from_token, t.audio_tokens, t.unread_audio_usd, t.audio_saving_price)
        - audio_surcharge(t.billed_tokens, s.to_token, t.audio_tokens, t.unread_audio_usd, t.audio_saving_price)
    END AS cost_usd
FROM slices AS s
INNER JOIN traffic AS t ON s.call_number = t.call_number
LEFT JOIN depths AS d ON s.call_number = d.call_number
LEFT JOIN inferred_misses AS i ON s.call_number = i.call_number
WHERE s.to_token > s.from_token
