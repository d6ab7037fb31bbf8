-- Question: Which conversation does each call seem to be in, and what is to blame if it missed its look-alike?
-- Row: a call under one of several keys. `suspect` is 'values', 'cache_key', 'content' or 'unknown', where it missed.
-- Key: call_number
WITH calls AS (
    SELECT
        c.call_number, c.stratum, c.key_id, c.message_count, c.partition_hash, c.head_bytes,
        coalesce(r.read_bytes, 0) AS read_bytes, r.missed_bytes,
        c.cache_read_tokens + coalesce(c.cache_write_tokens, 0) > 0 AS was_cached,
        max(c.cache_read_tokens + coalesce(c.cache_write_tokens, 0)) OVER same_route > 0 AS route_caches,
        count(*) OVER same_route AS route_calls,
        day_of(c.start_us) <> lag(day_of(c.start_us)) OVER (PARTITION BY c.stratum ORDER BY c.call_number)
            AS begins_day,
        count(DISTINCT c.head_bytes) OVER same_route >= getvariable('text_min_variants') AS head_varies
    FROM mixed_key_calls AS c
    LEFT JOIN sized_reads AS r ON c.call_number = r.call_number
    WINDOW same_route AS (PARTITION BY c.stratum)
),

placed AS (
    SELECT
        p.call_number, p.bytes, p.added_bytes, p.part, p.item, p.inner_byte, p.size_name, p.adds_value, p.values_kind,
        p.in_opening, p.is_before_last_message, p.was_last_block, p.was_before_last_message,
        coalesce(p.bytes > c.read_bytes AND p.bytes <= c.missed_bytes, FALSE) AS is_missed,
        max(CASE WHEN p.is_last_block THEN p.item END) OVER same_call AS last_item,
        max(CASE WHEN p.was_last_block THEN p.item END) OVER same_call AS previous_last_item
    FROM sized_positions AS p
    INNER JOIN calls AS c ON p.call_number = c.call_number
    WINDOW same_call AS (PARTITION BY p.call_number)
),

prompts AS (
    SELECT
        call_number,
        coalesce(arg_max(size_name, CASE WHEN part = 'history' AND in_opening THEN bytes END), 0) AS conversation,
        bool_or(is_missed AND adds_value) AS misses_values,
        bool_or(is_missed AND adds_value AND values_kind IN ('time_or_id', 'todays_time')) AS misses_time_or_id,
        count(DISTINCT CASE WHEN part = 'history' AND inner_byte = 0 THEN added_bytes END) AS history_sizes,
        max(bytes) AS total_bytes,
        max(CASE WHEN is_before_last_message THEN bytes ELSE 0 END) AS last_message_start,
        max(CASE WHEN part <> 'history' OR item <= last_item - 2 THEN bytes ELSE 0 END) AS turn_start,
        max(CASE WHEN was_last_block THEN bytes END) AS previous_bytes,
        max(CASE WHEN was_before_last_message THEN bytes ELSE 0 END) AS previous_last_message_start,
        max(CASE WHEN part <> 'history' OR item <= previous_last_item - 2 THEN bytes ELSE 0 END) AS previous_turn_start
    FROM placed
    GROUP BY call_number
)

SELECT
    c.call_number, c.stratum, c.route_calls, c.key_id, c.read_bytes, c.missed_bytes, c.was_cached, c.begins_day,
    p.conversation, p.history_sizes, p.total_bytes, p.last_message_start, p.previous_bytes,
    c.message_count > min(c.message_count) OVER (PARTITION BY c.stratum, p.conversation ORDER BY c.call_number)
        AS is_later_turn,
    -- A turn is named by its last two messages.
    short_hash(hash(p.total_bytes - p.last_message_start, p.total_bytes - p.turn_start)) AS turn_name,
    short_hash(hash(p.previous_bytes - p.previous_last_message_start, p.previous_bytes - p.previous_turn_start))
        AS previous_turn_name,
    -- A question can be as long as another by chance.
    c.missed_bytes = p.total_bytes AND c.missed_bytes > c.head_bytes AS misses_question,
    CASE
        WHEN c.missed_bytes IS NULL THEN NULL
        WHEN misses_question THEN 'content'
        WHEN p.misses_time_or_id THEN 'values'
        WHEN c.partition_hash <> 0 AND c.read_bytes = 0
            THEN CASE WHEN p.misses_values OR c.head_varies THEN 'unknown' ELSE 'cache_key' END
        WHEN CASE WHEN c.missed_bytes <= c.head_bytes THEN c.head_varies
            ELSE c.missed_bytes > coalesce(CASE WHEN is_later_turn THEN p.previous_bytes END, 0) END THEN 'content'
        WHEN p.misses_values AND c.route_caches THEN 'values'
        ELSE 'unknown'
    END AS suspect
FROM calls AS c
INNER JOIN prompts AS p ON c.call_number = p.call_number
