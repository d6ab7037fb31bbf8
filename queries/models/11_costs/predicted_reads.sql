-- Question: How did each call's reported read compare with the replay of today's traffic?
-- Row: a judged call that the replay covers.
-- Key: call_number
SELECT
    t.call_number, t.workload,
    -- An automatic cache reads up to the first difference, which lies somewhere between two positions.
    coalesce(t.is_automatic AND t.read_tokens > coalesce(u.read_today, 0)
        AND coalesce(u.read_today, 0) >= d.exact_depth AND t.read_tokens <= d.first_new_depth
        AND NOT t.has_held_history, FALSE)
        AS ends_between_positions,
    CASE WHEN ends_between_positions THEN t.read_tokens ELSE coalesce(u.read_today, 0) END AS predicted_read,
    coalesce(u.write_end, 0) AS write_end,
    coalesce(u.long_write_end, 0) AS long_write_end,
    coalesce(u.read_tolerance, 0) + t.granularity + getvariable('framing_tokens') AS tolerance,
    -- How much of the predicted read arrived.
    CASE WHEN t.read_tokens > 0 AND t.read_tokens >= predicted_read - tolerance THEN predicted_read
        ELSE least(t.read_tokens, predicted_read) END AS delivered_read,
    t.read_tokens > predicted_read + CASE WHEN predicted_read > 0 THEN tolerance ELSE 0 END AS is_unforeseen,
    -- Warmed by a call that was not recorded, or by another service: it stays warm while its breakpoint stays.
    CASE
        WHEN is_unforeseen OR ends_between_positions OR (predicted_read > 0 AND u.shared_read = predicted_read)
            THEN t.read_tokens
        ELSE 0
    END AS warmed_elsewhere
FROM traffic AS t
INNER JOIN depths AS d ON t.call_number = d.call_number
INNER JOIN call_states AS s ON t.call_number = s.call_number
LEFT JOIN cache_uses AS u ON t.call_number = u.call_number AND u.layout = 0
WHERE t.is_judged AND s.is_replayable
