-- Question: What would the prompts be if each turn sent the one before it again unchanged, and added to it?
-- Row: a position from the end of the previous turn on, in a workload that edits its history.
-- Key: call_number, bytes
WITH turns AS (
    SELECT
        t.call_number, t.workload, t.total_tokens, c.edited_tokens, c.estimated_tokens, e.previous_call,
        coalesce(e.removed_tokens, 0) AS removed_tokens,
        t.message_count - t.previous_message_count AS new_messages,
        opener.previous_message_count AS unrecorded_messages,
        t.call_number = c.first_call AND t.previous_message_count > 0 AS is_joined_midway, c.trimmed_messages
    FROM history_losses AS c
    INNER JOIN traffic AS opener ON c.first_call = opener.call_number
    INNER JOIN traffic AS t ON c.call_number = t.call_number
    LEFT JOIN history_edits AS e ON c.call_number = e.call_number AND e.history = 'edited'
),

editing AS (
    SELECT workload, sum(removed_tokens) / sum(new_messages) AS removed_per_message
    FROM turns
    GROUP BY workload
    -- One edit is a user who went back, or a summary.
    HAVING count(previous_call) > 1
        -- A turn that is both trimmed and edited looks like a new conversation. What it lost cannot be priced.
        AND NOT (max(trimmed_messages) > 0 AND count(CASE WHEN is_joined_midway THEN 1 END) > count(previous_call))
),

kept AS (
    SELECT
        t.call_number, t.workload, t.previous_call, t.total_tokens,
        -- A conversation that was joined midway had lost as much before.
        t.unrecorded_messages * e.removed_per_message AS unrecorded_tokens,
        t.edited_tokens + unrecorded_tokens AS kept_tokens,
        (t.estimated_tokens + abs(unrecorded_tokens)) * getvariable('added_tolerance_share') AS added_tolerance
    FROM turns AS t
    INNER JOIN editing AS e ON t.workload = e.workload
),

-- Edits may be what keeps a conversation within the model's context.
fitting AS (
    SELECT workload
    FROM kept
    GROUP BY workload
    HAVING fits_context(max(total_tokens + kept_tokens), max(total_tokens))
)

SELECT
    p.call_number, p.bytes,
    CASE WHEN earlier.call_number IS NULL THEN '' ELSE 'history' END AS replaces,
    coalesce(earlier.history_term, 0) AS new_hash,
    p.tokens + k.kept_tokens AS tokens,
    k.kept_tokens AS added_tokens,
    k.added_tolerance,
    0 AS uncertain_tokens
FROM positions AS p
INNER JOIN kept AS k ON p.call_number = k.call_number
INNER JOIN turn_keys AS y ON p.call_number = y.call_number
LEFT JOIN prefix_terms AS earlier
    ON CASE WHEN p.was_last_block THEN k.previous_call END = earlier.call_number AND earlier.is_last_block
WHERE k.workload IN (SELECT workload FROM fitting) AND p.bytes >= y.previous_turn_bytes
