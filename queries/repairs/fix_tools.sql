-- Question: What would the prompts be if every call sent all the tools that any of its kind sends?
-- Row: a position from the end of the tools on, in a call whose tools vary.
-- Key: call_number, bytes
-- Only if: SELECT 1 FROM tool_faults LIMIT 1
-- Otherwise: SELECT * FROM no_changes
WITH grown AS (
    SELECT
        f.call_number, f.tool_group, f.union_tools, t.total_tokens, t.is_system_first,
        (f.union_bytes - t.tools_bytes) * t.tokens_per_byte AS added_tokens
    FROM tool_faults AS f
    INNER JOIN traffic AS t ON f.call_number = t.call_number
),

-- Picking tools may be what keeps a request within the provider's limits.
fitting AS (
    SELECT tool_group
    FROM grown
    GROUP BY tool_group
    HAVING max(union_tools) <= getvariable('safe_tool_count')
        AND fits_context(max(total_tokens + added_tokens), max(total_tokens))
)

SELECT
    p.call_number, p.bytes,
    'tools,order' AS replaces,
    g.tool_group AS new_hash,
    g.added_tokens,
    -- Held history is as long as the turn that left it. Behind other tools, no count has shown that.
    coalesce(earlier.total_tokens + earlier.added_tokens, p.tokens + g.added_tokens) AS tokens,
    g.added_tokens * getvariable('added_tolerance_share') AS added_tolerance,
    0 AS uncertain_tokens
FROM positions AS p
INNER JOIN grown AS g ON p.call_number = g.call_number
LEFT JOIN held_history AS h ON CASE WHEN p.is_held_history THEN p.call_number END = h.call_number
LEFT JOIN grown AS earlier ON h.previous_call = earlier.call_number
WHERE g.tool_group IN (SELECT tool_group FROM fitting)
    AND CASE WHEN p.in_tools THEN p.ends_tools ELSE NOT (p.in_head AND g.is_system_first) END
