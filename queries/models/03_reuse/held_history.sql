-- Question: Which earlier call does a request continue, when the provider holds its history?
-- Row: a call that names a previous response or a conversation, with the hashes of the history that it means.
-- Key: call_number
-- Only if: SELECT 1 FROM traffic WHERE has_held_history LIMIT 1
-- Otherwise: SELECT call_number, call_number AS previous_call, head_hash AS content_hash, head_hash AS values_hash,
--   head_hash AS order_hash FROM traffic WHERE FALSE
WITH ends AS (
    SELECT
        t.call_number, t.service_id, c.response_id, c.previous_response_id, c.conversation_hash,
        c.approximate, t.total_tokens,
        c.point_stable[-1] AS last_content,
        c.point_values[-1] AS last_values,
        c.point_order[-1] AS last_order,
        -- NULL where the request has no tools or instructions of its own.
        c.point_stable[c.own_head_points] AS head_content,
        c.point_values[c.own_head_points] AS head_values,
        c.point_order[c.own_head_points] AS head_order
    FROM replayed_calls AS c
    INNER JOIN traffic AS t ON c.call_key = t.call_key
    WHERE t.has_hashes AND t.service_id IN (SELECT service_id FROM traffic WHERE has_held_history)
),

links AS (
    SELECT later.call_number, min(earlier.call_number) AS previous_call
    FROM ends AS later
    INNER JOIN ends AS earlier
        ON later.previous_response_id = earlier.response_id AND later.service_id = earlier.service_id
    WHERE later.conversation_hash IS NULL
    GROUP BY later.call_number
    UNION ALL
    SELECT call_number, lag(call_number) OVER (PARTITION BY conversation_hash ORDER BY call_number)
    FROM ends
    WHERE conversation_hash IS NOT NULL
)

-- Tools and instructions are sent again each turn. Any change in them carries into the history's hashes.
SELECT
    links.call_number,
    links.previous_call,
    earlier.last_content + coalesce(later.head_content - earlier.head_content, 0) AS content_hash,
    earlier.last_values + coalesce(later.head_values - earlier.head_values, 0) AS values_hash,
    earlier.last_order + coalesce(later.head_order - earlier.head_order, 0) AS order_hash
FROM links
INNER JOIN ends AS later ON links.call_number = later.call_number
INNER JOIN ends AS earlier ON links.previous_call = earlier.call_number
-- A log event only names its session. If its prompt is the shorter, the agent has rewritten the history.
WHERE (later.approximate AND later.total_tokens < earlier.total_tokens) IS NOT TRUE
