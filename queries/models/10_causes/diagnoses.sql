-- Question: Where do the slices of each call's unread tokens end, and what spoiled each?
-- Row: a judged call with hashes that left more than new content unread. After its read come four slices:
--   repeat    repeats an earlier prefix, and could have been cached as it is
--   unstable  repeats once its values and tool order are left aside
--   turn      the rest of the previous turn, of the most similar call, or of a spoiled head
--   new       everything else
-- Key: call_number
WITH faults AS (
    SELECT
        t.call_number,
        -- Its tools or its text keep it from repeating a head that others sent, or that it would have found warm.
        f.group_age_s IS NOT NULL AND (
            coalesce(l.changes_tools, FALSE) OR d.masked_bytes < t.head_bytes
            OR (d.recent_masked_bytes < t.head_bytes AND f.group_age_s <= d.ttl_s)
        ) AND f.is_switch AS has_other_tools,
        x.template_age_s IS NOT NULL AND (
            coalesce(l.changes_system, FALSE) OR d.masked_bytes < x.spoiled_end_bytes
            OR (d.recent_masked_bytes < x.spoiled_end_bytes AND x.template_age_s <= d.ttl_s)
        ) AS has_varying_text,
        -- The varying text itself is new content.
        CASE
            WHEN has_varying_text
                THEN (x.spoiled_end_bytes - x.system_bytes - x.message_bytes) * t.total_tokens // t.total_bytes
            WHEN has_other_tools THEN d.head_depth
        END AS spoiled_depth,
        coalesce(l.changes_tools, FALSE) AS changes_tools
    FROM traffic AS t
    INNER JOIN depths AS d ON t.call_number = d.call_number
    LEFT JOIN turn_links AS l ON t.call_number = l.call_number
    LEFT JOIN tool_faults AS f ON t.call_number = f.call_number
    LEFT JOIN text_faults AS x ON t.call_number = x.call_number
    WHERE t.is_judged
),

sliced AS (
    SELECT
        t.call_number, t.read_tokens, f.has_varying_text, f.has_other_tools OR f.changes_tools AS has_other_tools,
        -- A hit that the provider reported outranks an estimate that lies a little beyond it.
        t.read_tokens + CASE
            WHEN t.read_tokens = 0 THEN 0
            ELSE least(d.masked_tolerance, getvariable('cause_max_tolerance_share') * d.masked_depth)
                + t.granularity + getvariable('framing_tokens')
        END AS counts_as_read,
        s.history IN ('trimmed', 'edited') OR f.spoiled_depth IS NOT NULL AS is_changed,
        CASE WHEN s.is_new_variant OR NOT (s.is_unstable OR f.spoiled_depth IS NOT NULL) THEN d.entry_depth
            ELSE d.recent_entry_depth END AS unchanged_depth,
        -- What comes before a change is judged on its own, if it could be cached on its own.
        CASE
            WHEN NOT (s.is_unstable OR is_changed) THEN d.masked_depth
            WHEN unchanged_depth >= t.min_tokens THEN unchanged_depth
            ELSE 0
        END AS repeat_depth,
        greatest(d.similar_depth, f.spoiled_depth, CASE
            WHEN s.resends_history THEN t.total_tokens
            -- A last message that is rewritten each turn is new content.
            WHEN s.previous_call IS NOT NULL AND s.history <> 'rewrote_end' THEN d.previous_turn_depth
        END) AS turn_depth,
        CASE WHEN repeat_depth > counts_as_read THEN least(repeat_depth, t.billed_tokens) ELSE t.read_tokens END
            AS repeat_end,
        greatest(repeat_end, CASE
            WHEN s.is_unstable AND d.masked_depth > counts_as_read THEN least(d.masked_depth, t.billed_tokens)
        END) AS unstable_end,
        greatest(unstable_end, CASE
            -- An upgrade changes a few hashes of the head and the settings, and that is no fault.
            WHEN t.has_sections <> earlier.has_sections
                AND (t.head_hash <> earlier.head_hash OR t.message_settings <> earlier.message_settings) THEN NULL
            WHEN turn_depth > counts_as_read THEN least(CAST(turn_depth AS BIGINT), t.billed_tokens)
        END) AS turn_end,
        coalesce(s.previous_call, d.most_similar_call) AS compared_call
    FROM traffic AS t
    INNER JOIN faults AS f ON t.call_number = f.call_number
    INNER JOIN depths AS d ON t.call_number = d.call_number
    INNER JOIN call_states AS s ON t.call_number = s.call_number
    LEFT JOIN traffic AS earlier ON coalesce(s.previous_call, d.most_similar_call) = earlier.call_number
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
        WHEN s.lost_thinking THEN 'thinking_dropped'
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
    -- Its tools came in a known order, if it has any, so the text is what did not.
    CASE
        WHEN unstable_cause = 'reordered' AND t.is_shuffled
            AND CASE WHEN s.is_new_variant THEN d.exact_bytes ELSE d.recent_exact_bytes END >= t.tools_bytes
            THEN 'system_shuffled'
    END AS unstable_detail,

    d.masked_bytes AS same_content_bytes,
    CASE
        WHEN t.scope_id <> earlier.scope_id THEN 'scope_changed'
        -- Dropping the last image changes a setting too, and the edit is what did it.
        WHEN t.model_id <> earlier.model_id
            OR (t.message_settings <> earlier.message_settings AND e.detail IS DISTINCT FROM 'images_removed')
            THEN 'settings_changed'
        WHEN x.has_other_tools AND NOT (x.has_varying_text AND t.is_system_first) THEN 'tool_set_changed'
        WHEN x.has_varying_text THEN 'volatile_text'
        WHEN s.history = 'trimmed' THEN 'history_trimmed'
        ELSE 'edited'
    END AS turn_cause,
    CASE
        WHEN turn_cause = 'settings_changed' AND t.model_id <> earlier.model_id THEN 'model_changed'
        WHEN turn_cause NOT IN ('edited', 'tool_set_changed') THEN NULL
        WHEN t.tools_bytes = 0 AND earlier.tools_bytes > 0 THEN 'tools_removed'
        WHEN t.tools_bytes > 0 AND earlier.tools_bytes = 0 THEN 'tools_added'
        WHEN turn_cause = 'edited' THEN e.detail
    END AS turn_detail
FROM sliced AS x
INNER JOIN traffic AS t ON x.call_number = t.call_number
INNER JOIN depths AS d ON x.call_number = d.call_number
INNER JOIN call_states AS s ON x.call_number = s.call_number
LEFT JOIN history_edits AS e ON x.call_number = e.call_number
LEFT JOIN cache_uses AS u ON x.call_number = u.call_number AND u.layout = 0
LEFT JOIN traffic AS earlier ON x.compared_call = earlier.call_number
WHERE x.turn_end > x.read_tokens
