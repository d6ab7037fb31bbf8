-- Question: Which prefixes were sent more than once, leaving aside their values, tool order and cache?
-- Row: such a prefix.
-- Key: content_hash
SELECT
    content_hash,
    min(call_number) AS first_call,
    min(values_hash + order_hash) <> max(values_hash + order_hash) AS values_vary,
    min(cache_id) <> max(cache_id) AS caches_vary,
    bool_or(is_breakpoint) AS was_marked,
    bool_or(is_last_block) AS ended_a_prompt
FROM all_positions
GROUP BY content_hash
HAVING count(*) > 1
