-- Question: What if calls that share a prefix shared a cache?
-- Row: a position on a route whose scope varies.
-- Key: call_number, bytes
-- Only if: SELECT 1 FROM scope_faults LIMIT 1
-- Otherwise: SELECT * FROM no_changes
SELECT
    p.call_number, p.bytes,
    'scope' AS replaces,
    CASE WHEN f.pins_conversations THEN coalesce(opener.scope_id, t.scope_id) ELSE 0 END AS new_hash,
    p.tokens,
    0 AS added_tokens,
    0 AS added_tolerance,
    0 AS uncertain_tokens
FROM positions AS p
INNER JOIN traffic AS t ON p.call_number = t.call_number
INNER JOIN scope_faults AS f ON t.stratum = f.stratum
LEFT JOIN conversations AS c ON p.call_number = c.call_number
LEFT JOIN traffic AS opener ON c.first_call = opener.call_number
