-- Question: Which prefixes were sent more than once, leaving aside their values, tool order and cache?
-- Row: such a prefix.
-- Key: content_hash
SELECT
    p.content_hash,
    min(p.call_number) AS first_call,
    min(p.values_hash + p.order_hash) <> max(p.values_hash + p.order_hash) AS values_vary,
    min(t.scope_id + t.model_id + t.message_settings) <> max(t.scope_id + t.model_id + t.message_settings)
        AS caches_vary,
    bool_or(p.is_breakpoint) AS was_marked,
    bool_or(p.is_last_block) AS ended_a_prompt
FROM all_positions AS p
INNER JOIN traffic AS t ON p.call_number = t.call_number
GROUP BY p.content_hash
HAVING count(*) > 1
