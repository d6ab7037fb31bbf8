-- Question: What would the prompts be if each turn sent the messages of the one before it again unchanged?
-- Row: a position from the end of the previous turn on, in a workload that edits its history. A window stays.
-- Key: call_number, bytes
-- Only if: SELECT 1 FROM history_edits LIMIT 1
-- Otherwise: SELECT * FROM no_changes
WITH kept AS (
    SELECT
        t.call_number, t.workload, t.total_tokens, e.previous_call,
        c.unseen_messages * r.removed_per_message AS unseen_tokens,
        c.edited_tokens + unseen_tokens AS kept_tokens,
        (c.estimated_tokens + abs(unseen_tokens)) * getvariable('added_tolerance_share') AS added_tolerance
    FROM conversations AS c
    INNER JOIN traffic AS t ON c.call_number = t.call_number
    INNER JOIN edit_rates AS r ON t.workload = r.workload
    LEFT JOIN history_edits AS e ON c.call_number = e.call_number AND e.history = 'edited'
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
