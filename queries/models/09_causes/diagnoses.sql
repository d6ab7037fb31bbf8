-- Question: Where do the slices of each call's unread tokens end, and what spoiled each?
-- Row: a judged call with hashes that left more than new content unread. After its read come four slices:
--   repeat    repeats an earlier prefix, and could have been cached as it is
--   unstable  repeats once its values and tool order are left aside
--   turn      the rest of the previous turn, or of the most similar call
--   new       everything else
-- Key: call_number
WITH sliced AS (
    SELECT
        t.call_number, t.read_tokens,
        -- A hit that the provider reported outranks an estimate that lies a little beyond it.
        t.read_tokens + CASE
            WHEN t.read_tokens = 0 THEN 0
            ELSE least(d.masked_tolerance, getvariable('cause_max_tolerance_share') * d.masked_depth)
                + t.granularity + getvariable('framing_tokens')
        END AS counts_as_read,
        CASE WHEN s.is_new_variant THEN d.entry_depth ELSE d.recent_entry_depth END AS stable_depth,
        -- What comes before a varying value is judged on its own, if it could be cached on its own.
        CASE WHEN NOT s.is_unstable THEN d.masked_depth WHEN stable_depth >= t.min_tokens THEN stable_depth ELSE 0 END
            AS repeat_depth,
        greatest(d.similar_depth, CASE
            WHEN s.resends_history THEN t.total_tokens WHEN s.previous_call IS NOT NULL THEN d.previous_turn_depth
        END) AS turn_depth,
        CASE WHEN repeat_depth > counts_as_read THEN least(repeat_depth, t.billed_tokens) ELSE t.read_tokens END
            AS repeat_end,
        greatest(repeat_end, CASE WHEN d.masked_depth > counts_as_read THEN least(d.masked_depth, t.billed_tokens) END)
            AS unstable_end,
        greatest(unstable_end, CASE WHEN turn_depth > counts_as_read THEN least(turn_depth, t.billed_tokens) END)
            AS turn_end,
        coalesce(s.previous_call, d.most_similar_call) AS compared_call
    FROM traffic AS t
    INNER JOIN depths AS d ON t.call_number = d.call_number
    INNER JOIN call_states AS s ON t.call_number = s.call_number
    WHERE t.is_judged
)

SELECT
    x.call_number, x.repeat_end, x.unstable_end, x.turn_end,
    CASE
        WHEN d.breakpoint_depth IS NULL AND t.cached_tokens = 0 THEN 'not_marked'
        WHEN x.repeat_depth < t.min_tokens AND t.read_tokens = 0 THEN 'below_minimum'
        -- The length of a prefix that was never cached is an estimate.
        WHEN t.cached_tokens = 0 AND t.takes_breakpoints AND t.min_tokens > d.breakpoint_depth
            - least(d.breakpoint_tolerance, getvariable('cause_max_tolerance_share') * d.breakpoint_depth)
            THEN 'below_minimum'
        WHEN s.was_ignored THEN 'not_honored'
        WHEN d.breakpoint_depth IS NULL THEN 'unexplained'
        -- The provider may keep an entry for less than was asked, and says so in what it writes.
        WHEN u.read_today > x.counts_as_read AND u.deepest_entry_age_s > d.ttl_s AND t.written_tokens > 0 THEN 'expired'
        WHEN u.read_today > x.counts_as_read THEN 'unexplained'
        WHEN u.waiting_read_today > x.counts_as_read THEN 'concurrent'
        WHEN u.out_of_reach > x.counts_as_read THEN 'look_back'
        WHEN u.once_cached > x.counts_as_read THEN 'expired'
        WHEN t.takes_breakpoints THEN 'breakpoint_misplaced'
        ELSE 'unexplained'
    END AS repeat_cause,

    CASE WHEN s.is_new_variant THEN d.sorted_bytes ELSE d.recent_sorted_bytes END AS same_values_bytes,
    CASE
        WHEN same_values_bytes < CASE WHEN s.is_new_variant THEN d.masked_bytes ELSE d.recent_masked_bytes END
            THEN 'volatile_value'
        ELSE 'reordered'
    END AS unstable_cause,

    d.masked_bytes AS same_content_bytes,
    CASE
        WHEN t.scope_id <> earlier.scope_id THEN 'scope_changed'
        WHEN t.model_id <> earlier.model_id OR t.message_settings <> earlier.message_settings THEN 'settings_changed'
        WHEN NOT t.has_held_history AND earlier.message_count
            > CASE WHEN s.resends_history THEN t.message_count ELSE t.previous_message_count END
            THEN 'history_trimmed'
        ELSE 'edited'
    END AS turn_cause,
    CASE
        WHEN turn_cause = 'settings_changed' AND t.model_id <> earlier.model_id THEN 'model_changed'
        WHEN turn_cause <> 'edited' THEN NULL
        WHEN t.tools_bytes = 0 AND earlier.tools_bytes > 0 THEN 'tools_removed'
        WHEN t.tools_bytes > 0 AND earlier.tools_bytes = 0 THEN 'tools_added'
        WHEN earlier.thinking_blocks
            > CASE WHEN s.resends_history THEN t.thinking_blocks ELSE t.previous_thinking_blocks END
            THEN 'thinking_removed'
    END AS turn_detail
FROM sliced AS x
INNER JOIN traffic AS t ON x.call_number = t.call_number
INNER JOIN depths AS d ON x.call_number = d.call_number
INNER JOIN call_states AS s ON x.call_number = s.call_number
LEFT JOIN cache_uses AS u ON x.call_number = u.call_number AND u.layout = 0
LEFT JOIN traffic AS earlier ON x.compared_call = earlier.call_number
WHERE x.turn_end > x.read_tokens
