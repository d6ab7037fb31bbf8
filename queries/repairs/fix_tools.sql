-- Question: What would the prompts be if every call sent all the tools that any of its kind sends?
-- Row: a position from the end of the tools on, in a call whose tools vary.
-- Key: call_number, bytes
SELECT
    p.call_number, p.bytes,
    'tools,order' AS replaces,
    f.tool_group AS new_hash,
    (f.union_bytes - t.tools_bytes) * t.total_tokens / t.total_bytes AS added_tokens,
    p.tokens + added_tokens AS tokens,
    added_tokens * getvariable('added_tolerance_share') AS added_tolerance,
    0 AS uncertain_tokens
FROM positions AS p
INNER JOIN tool_faults AS f ON p.call_number = f.call_number
INNER JOIN traffic AS t ON p.call_number = t.call_number
WHERE CASE WHEN p.in_tools THEN p.ends_tools ELSE NOT (p.in_head AND t.is_system_first) END
