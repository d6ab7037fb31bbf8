-- Question: Which earlier call does a request continue, when the provider holds its history?
-- Row: a call that names a previous response or a conversation, whose previous turn was recorded.
-- Parameters: since_us, until_us
WITH ends AS (
    SELECT
        call_key, service, start_us, response_id, previous_response_id, conversation_hash,
        point_stable[-1] AS tail_stable,
        point_values[-1] AS tail_values,
        point_order[-1] AS tail_order,
        CASE WHEN own_head_points > 0 THEN point_stable[own_head_points] END AS head_stable,
        CASE WHEN own_head_points > 0 THEN point_values[own_head_points] END AS head_values,
        CASE WHEN own_head_points > 0 THEN point_order[own_head_points] END AS head_order
    FROM replayed_calls
    WHERE key_id IS NOT NULL
        AND service IN (
            SELECT service FROM replayed_calls
            WHERE previous_response_id IS NOT NULL OR conversation_hash IS NOT NULL
        )
),

links AS (
    SELECT later.call_key AS call_key, min(earlier.call_key) AS previous_key
    FROM ends AS later
    INNER JOIN ends AS earlier
        ON later.previous_response_id = earlier.response_id AND later.service = earlier.service
    WHERE later.conversation_hash IS NULL
    GROUP BY later.call_key
    UNION ALL
    SELECT call_key, lag(call_key) OVER (PARTITION BY conversation_hash ORDER BY start_us, call_key)
    FROM ends
    WHERE conversation_hash IS NOT NULL
)

-- Tools and instructions are sent again each turn. Any change in them carries into the history's hashes.
SELECT
    links.call_key AS call_key,
    links.previous_key AS previous_key,
    earlier.tail_stable + coalesce(later.head_stable - earlier.head_stable, 0) AS held_stable,
    earlier.tail_values + coalesce(later.head_values - earlier.head_values, 0) AS held_values,
    earlier.tail_order + coalesce(later.head_order - earlier.head_order, 0) AS held_order
FROM links
INNER JOIN ends AS later ON links.call_key = later.call_key
INNER JOIN ends AS earlier ON links.previous_key = earlier.call_key
