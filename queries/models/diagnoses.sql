-- Question: Where do the slices of each call's unread tokens end, and what spoiled each?
-- Row: a judged call with hashes. After the read come: what repeats an earlier prefix and could have been
--   cached as it is, what repeats once stabilised, the rest of the previous turn, and new content.
-- Parameters: service, version, since_us, until_us
WITH evidence AS (
    SELECT
        s.*,
        coalesce(p.read_today, 0) AS replay_read,
        coalesce(p.ahead_today, 0) AS replay_ahead,
        coalesce(p.out_of_reach, 0) AS replay_out_of_reach,
        coalesce(p.once_cached, 0) AS replay_once_cached,
        p.deepest_age_s,
        -- A hit that the provider reported outranks an estimate that lies a little beyond it.
        s.read_tokens + CASE
            WHEN s.read_tokens > 0 THEN least(s.stable_slack, 0.15 * s.stable_depth) + s.grain + 8 ELSE 0
        END AS covered,
        CASE WHEN s.never_sent_exactly THEN s.unspoiled_depth ELSE s.unspoiled_recent_depth END AS before_change,
        -- What comes before a varying value is judged on its own, if it could be cached on its own.
        CASE WHEN NOT s.unstable THEN s.stable_depth WHEN before_change >= s.minimum THEN before_change ELSE 0 END
            AS repeat_depth,
        greatest(s.similar_depth, CASE
            WHEN s.resends_history THEN s.total_tokens
            WHEN s.previous_call IS NOT NULL THEN coalesce(s.previous_turn_end, 0)
            ELSE 0
        END) AS turn_depth,
        coalesce(s.previous_call, s.most_similar_call) AS compared_call
    FROM call_states AS s
    LEFT JOIN (SELECT * FROM profiles WHERE layout = 0) AS p ON s.call_key = p.call_key
    WHERE s.judged AND s.hashed
),

sliced AS (
    SELECT
        *,
        CASE WHEN repeat_depth > covered THEN least(round(repeat_depth), billed_tokens) ELSE read_tokens END AS end_1,
        CASE WHEN stable_depth > covered THEN least(round(stable_depth), billed_tokens) ELSE 0 END AS stable_end,
        greatest(end_1, stable_end) AS end_2,
        greatest(end_2, CASE WHEN turn_depth > covered THEN least(round(turn_depth), billed_tokens) ELSE 0 END) AS end_3
    FROM evidence
)

SELECT
    s.call_key AS call_key,
    CAST(s.end_1 AS BIGINT) AS repeat_end,
    CAST(s.end_2 AS BIGINT) AS unstable_end,
    CAST(s.end_3 AS BIGINT) AS turn_end,
    CASE
        WHEN s.marked_end IS NULL AND s.cached_tokens = 0 THEN 'not_marked'
        WHEN s.repeat_depth < s.minimum AND s.read_tokens = 0 THEN 'below_minimum'
        -- The length of a prefix that was never cached is an estimate.
        WHEN s.cached_tokens = 0 AND s.needs_markers
            AND s.marked_end - least(s.marked_slack, 0.15 * s.marked_end) < s.minimum THEN 'below_minimum'
        WHEN s.ignored THEN 'not_honored'
        WHEN s.marked_end IS NULL THEN 'unexplained'
        -- The provider may keep an entry for less than was asked, and says so in what it writes.
        WHEN s.replay_read > s.covered AND s.deepest_age_s > s.lifetime_s AND s.written_tokens > 0 THEN 'expired'
        WHEN s.replay_read > s.covered THEN 'unexplained'
        WHEN s.replay_ahead > s.covered THEN 'concurrent'
        WHEN s.replay_out_of_reach > s.covered THEN 'look_back'
        WHEN s.replay_once_cached > s.covered THEN 'expired'
        WHEN s.needs_markers THEN 'breakpoint_misplaced'
        ELSE 'unexplained'
    END AS repeat_cause,
    CASE WHEN s.never_sent_exactly THEN s.sorted_bytes ELSE s.sorted_recent_bytes END AS same_values_bytes,
    CASE
        WHEN same_values_bytes < CASE WHEN s.never_sent_exactly THEN s.stable_bytes ELSE s.stable_recent_bytes END
            THEN 'volatile_value'
        ELSE 'reordered'
    END AS unstable_cause,
    CASE
        WHEN s.scope_id <> b.scope_id THEN 'scope_changed'
        WHEN s.model_id <> b.model_id OR s.message_settings <> b.message_settings THEN 'settings_changed'
        WHEN NOT s.held_on_server AND b.message_count
            > CASE WHEN s.resends_history THEN s.message_count ELSE s.previous_message_count END THEN 'history_trimmed'
        ELSE 'edited'
    END AS turn_cause,
    CASE
        WHEN turn_cause = 'settings_changed' AND s.model_id <> b.model_id THEN 'model_changed'
        WHEN turn_cause <> 'edited' THEN NULL
        WHEN s.tools_bytes = 0 AND b.tools_bytes > 0 THEN 'tools_removed'
        WHEN s.tools_bytes > 0 AND b.tools_bytes = 0 THEN 'tools_added'
        WHEN b.thinking_blocks > CASE WHEN s.resends_history THEN s.thinking_blocks ELSE s.previous_thinking_blocks END
            THEN 'thinking_removed'
    END AS turn_detail,
    s.stable_bytes AS same_content_bytes
FROM sliced AS s
LEFT JOIN traffic AS b ON s.compared_call = b.call_key
WHERE s.end_3 > s.read_tokens
