-- Question: What would the prompts be if the history grew past today's window, and were then cut back to it?
-- Row: a position from the end of the previous turn on, or at a cut any in the history, under a sliding window.
-- Key: call_number, bytes
-- Only if: SELECT 1 FROM stepped_turns LIMIT 1
-- Otherwise: SELECT * FROM no_changes
WITH repeated AS (
    SELECT s.call_number, t.history_term
    FROM stepped_turns AS s
    INNER JOIN positions AS p ON s.repeated_call = p.call_number
    INNER JOIN prefix_terms AS t ON p.call_number = t.call_number AND p.bytes = t.bytes
    WHERE CASE s.ending
        WHEN 'kept' THEN p.is_last_block WHEN 'dropped_block' THEN p.is_before_last_block ELSE p.is_before_last_message
    END
)

SELECT
    p.call_number, p.bytes,
    CASE WHEN r.call_number IS NULL THEN '' ELSE 'history' END AS replaces,
    -- After a cut, the history is one that nobody has sent.
    CASE WHEN s.is_cut AND p.bytes <= y.previous_turn_bytes THEN -p.call_number ELSE coalesce(r.history_term, 0) END
        AS new_hash,
    p.tokens + s.added_tokens - CASE WHEN r.call_number IS NULL THEN 0 ELSE s.spoiled_tokens END AS tokens,
    s.added_tokens,
    abs(s.added_tokens) * getvariable('added_tolerance_share') AS added_tolerance,
    0 AS uncertain_tokens
FROM positions AS p
INNER JOIN stepped_turns AS s ON p.call_number = s.call_number
INNER JOIN turn_keys AS y ON p.call_number = y.call_number
INNER JOIN depths AS d ON p.call_number = d.call_number
LEFT JOIN repeated AS r
    ON CASE WHEN ends_repeat(s.ending, p.was_last_block, p.was_before_last_message) THEN p.call_number END
        = r.call_number
WHERE p.bytes >= y.previous_turn_bytes OR ends_repeat(s.ending, p.was_last_block, p.was_before_last_message)
    OR (s.is_cut AND p.bytes > d.head_bytes)
