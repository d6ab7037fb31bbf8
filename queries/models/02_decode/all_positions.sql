-- Question: What does the fingerprint say about each position of each prompt?
-- Row: a position, named by its call and by the bytes before it.
-- Key: call_number, bytes
-- Kept as: view
--
-- otel_cache/fingerprint.py packs flags and places into numbers, and only this pack takes them apart. Two flags are
-- macros, since prices need them too.
WITH spread AS (
    SELECT
        t.call_number,
        t.in_implicit_mode,
        t.scope_id + t.model_id + t.message_settings AS cache_id,
        generate_subscripts(c.point_bytes, 1) AS number,
        unnest(c.point_bytes) AS bytes,
        unnest(c.point_flags) AS flags,
        unnest(c.point_stable) AS content_hash,
        c.point_bytes, c.point_step, c.point_place, c.point_values, c.point_order
    FROM replayed_calls AS c
    INNER JOIN traffic AS t ON c.call_key = t.call_key
    WHERE t.has_hashes
),

-- Unlike an unnested list, one that is looked up costs nothing for the packs that do not read it.
looked_up AS (
    SELECT
        call_number, in_implicit_mode, cache_id, bytes, flags, content_hash,
        coalesce(point_bytes[number - 1], 0) AS previous_bytes,
        point_step[number] AS step,
        point_place[number] AS place,
        point_order[number] AS order_hash,
        point_values[number] AS values_hash,
        coalesce(point_values[number - 1], 0) AS previous_values_hash,
        coalesce(point_values[number + 1], values_hash) AS next_values_hash
    FROM spread
)

SELECT
    call_number, cache_id, bytes, previous_bytes, step,

    -- Three hashes of the prefix: with its values masked and its tools sorted; those values; that order.
    content_hash, values_hash, order_hash,
    -- The hash of the values is a sum over the blocks, so its growth stands for those since the last position.
    (values_hash - previous_values_hash) & 281474976710655 AS added_values_hash,
    values_hash <> next_values_hash AS precedes_value,

    -- Its place. `inner_byte` is 0 at the end of a block.
    CASE place % 10 WHEN 0 THEN 'tools' WHEN 1 THEN 'system' ELSE 'messages' END AS section,
    place // 10 % 1000000 AS item,
    place // 10000000 % 10000 AS block,
    place // 100000000000 AS inner_byte,
    -- Inside a block, how much further shared text may run unnoticed.
    flags // 4096 * 64 AS unhashed_bytes,

    has_breakpoint_flag(flags) OR (in_implicit_mode AND flags & 4 <> 0) AS is_breakpoint,
    has_breakpoint_flag(flags) OR flags & 4 <> 0 AS may_be_breakpoint,
    has_long_ttl_flag(flags) AS asks_long_ttl,
    flags & 8 <> 0 AS ends_head,
    flags & 1024 <> 0 AS in_opening,
    -- It stands for all the history that the provider keeps.
    flags & 2048 <> 0 AS is_held_history,

    -- The three places that a moving breakpoint can take, in this request and in the previous turn's.
    flags & 16 <> 0 AS is_last_block,
    flags & 32 <> 0 AS is_before_last_block,
    flags & 64 <> 0 AS is_before_last_message,
    flags & 128 <> 0 AS was_last_block,
    flags & 256 <> 0 AS was_before_last_block,
    flags & 512 <> 0 AS was_before_last_message
FROM looked_up
