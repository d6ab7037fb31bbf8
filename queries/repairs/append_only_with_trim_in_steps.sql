-- Question: What else changes if a history that is trimmed in steps is no longer edited either?
-- Row: a position from the end of the previous turn on, under a sliding window.
-- Key: call_number, bytes
-- Only if: SELECT 1 FROM stepped_turns LIMIT 1
-- Otherwise: SELECT * FROM no_changes
SELECT
    p.call_number, p.bytes, '' AS replaces, 0 AS new_hash,
    p.tokens + s.edited_tokens
        + CASE WHEN ends_repeat(s.ending, p.was_last_block, p.was_before_last_message) THEN s.spoiled_tokens ELSE 0 END
        AS tokens,
    s.edited_tokens AS added_tokens,
    abs(s.edited_tokens) * getvariable('added_tolerance_share') AS added_tolerance,
    0 AS uncertain_tokens
FROM positions AS p
INNER JOIN stepped_turns AS s ON p.call_number = s.call_number
INNER JOIN turn_keys AS y ON p.call_number = y.call_number
WHERE p.bytes >= y.previous_turn_bytes OR ends_repeat(s.ending, p.was_last_block, p.was_before_last_message)
