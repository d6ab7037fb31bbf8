-- Question: What would the prompts be if the history grew past today's window, and were then cut back to it?
-- Row: a position from the end of the previous turn on, in a workload with a sliding window.
-- Key: call_number, bytes
WITH turns AS (
    SELECT
        t.call_number, t.message_count, l.previous_call, w.keep_messages, w.growth_messages, w.tokens_per_message,
        -- The messages of the whole conversation. One that was joined midway is at any point between two cuts.
        t.message_count + c.trimmed_messages + CASE
            WHEN opener.previous_message_count > 0 THEN w.messages_per_trim
                * CAST(floor(lot_of(opener.call_key) * w.growth_messages / w.messages_per_trim) AS BIGINT)
            ELSE 0
        END AS all_messages
    FROM history_losses AS c
    INNER JOIN traffic AS opener ON c.first_call = opener.call_number
    INNER JOIN traffic AS t ON c.call_number = t.call_number
    INNER JOIN sliding_windows AS w ON t.workload = w.workload
    LEFT JOIN turn_links AS l ON c.call_number = l.call_number
),

cut AS (
    SELECT
        call_number, previous_call,
        greatest(all_messages - keep_messages, 0) // growth_messages AS cuts,
        (all_messages - cuts * growth_messages - message_count) * tokens_per_message AS added_tokens
    FROM turns
)

SELECT
    p.call_number, p.bytes,
    CASE WHEN p.was_last_block AND before_it.cuts IS NOT NULL THEN 'history' ELSE '' END AS replaces,
    CASE
        WHEN NOT p.was_last_block OR before_it.cuts IS NULL THEN 0
        WHEN before_it.cuts = c.cuts THEN earlier.history_term
        -- After a cut, the history is one that nobody has sent.
        ELSE -p.call_number
    END AS new_hash,
    p.tokens + c.added_tokens AS tokens,
    c.added_tokens,
    abs(c.added_tokens) * getvariable('added_tolerance_share') AS added_tolerance,
    0 AS uncertain_tokens
FROM positions AS p
INNER JOIN cut AS c ON p.call_number = c.call_number
INNER JOIN turn_keys AS y ON p.call_number = y.call_number
LEFT JOIN cut AS before_it ON c.previous_call = before_it.call_number
LEFT JOIN prefix_terms AS earlier ON c.previous_call = earlier.call_number AND earlier.is_last_block
WHERE p.bytes >= y.previous_turn_bytes
