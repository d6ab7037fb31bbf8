-- Question: What does the fingerprint say about each position of each prompt?
-- Row: a position, named by its call and by the bytes before it.
-- Key: call_number, bytes
-- Kept as: view
--
-- otel_cache/fingerprint/ packs flags, kinds and places into numbers. Only this stage takes them apart.
WITH spread AS (
    SELECT
        t.call_number, t.stratum, t.has_sections, t.in_implicit_mode, t.is_system_first, t.tools_bytes, t.head_bytes,
        t.system_hash, t.system_values_hash, t.is_shuffled, t.system_order_hash, t.tools_hash, t.tools_values_hash,
        t.scope_id + t.model_id + t.message_settings AS cache_id,
        generate_subscripts(c.point_bytes, 1) AS number,
        unnest(c.point_bytes) AS request_bytes,
        unnest(c.point_flags) AS flags,
        unnest(c.point_stable) AS stable_hash,
        c.point_bytes, c.point_step, c.point_place, c.point_values, c.point_order, c.point_section_stable,
        c.point_section_values, c.point_kind
    FROM replayed_calls AS c
    INNER JOIN traffic AS t ON c.call_key = t.call_key
    WHERE t.has_hashes
),

-- Unlike an unnested list, one that is looked up costs nothing for the packs that do not read it.
looked_up AS (
    SELECT
        *,
        request_bytes <= head_bytes AS in_head,
        request_bytes <= tools_bytes AS in_tools,
        -- The fingerprint has the tools first. Where the provider has not, the two sections change places.
        is_system_first AND in_head AS is_moved,
        CASE WHEN NOT is_moved THEN 0 WHEN in_tools THEN head_bytes - tools_bytes ELSE -tools_bytes END AS moved_bytes,
        -- The fingerprint has a shuffled system text as it was sent, so the prefixes that hold it are named anew.
        is_shuffled AND request_bytes >= head_bytes AS is_renamed,
        point_place[number] AS place
    FROM spread
)

SELECT
    call_number, stratum, has_sections, cache_id, in_head, in_tools,
    request_bytes + moved_bytes AS bytes,
    coalesce(point_bytes[number - 1], 0) + moved_bytes AS previous_bytes,
    point_step[number] AS step,

    -- Two hashes of its own section alone, up to here: with the values masked, and of those values.
    CASE WHEN is_renamed AND in_head THEN system_hash ELSE point_section_stable[number] END AS section_hash,
    CASE WHEN is_renamed AND in_head THEN 0 ELSE point_section_values[number] END AS section_values_hash,
    -- Three hashes of the whole prefix: with its values masked and its tools sorted; those values; that order.
    CASE
        WHEN is_moved THEN CASE WHEN in_tools THEN system_hash + stable_hash ELSE section_hash END
        WHEN is_renamed THEN tools_hash + system_hash + CASE WHEN in_head THEN 0 ELSE section_hash END
        ELSE stable_hash
    END AS content_hash,
    CASE
        WHEN is_moved THEN CASE WHEN in_tools THEN system_values_hash + point_values[number] ELSE section_values_hash END
        WHEN is_renamed THEN tools_values_hash + section_values_hash
        ELSE point_values[number]
    END AS values_hash,
    CASE WHEN is_moved AND NOT in_tools THEN 0 ELSE point_order[number] END
        + CASE WHEN is_renamed OR (is_shuffled AND is_moved AND in_tools) THEN system_order_hash ELSE 0 END AS order_hash,
    -- The hash of the values is a sum over the blocks, so its growth stands for those since the last position.
    (point_values[number] - coalesce(point_values[number - 1], 0)) & 281474976710655 AS added_values_hash,
    coalesce(point_values[number] <> point_values[number + 1], FALSE) AS precedes_value,

    -- Its place. `inner_byte` is 0 at the end of a block.
    section_of(place) AS section,
    item_of(place) AS item,
    block_of(place) AS block,
    byte_of(place) AS inner_byte,
    ['tool', 'system', 'user', 'tool_result', 'assistant', 'tool_call', 'thinking', 'turn_scoped'][point_kind[number]]
        AS block_kind,
    -- Inside a block, how much further shared text may run unnoticed.
    flags // 4096 * 64 AS unhashed_bytes,

    has_breakpoint_flag(flags) OR (in_implicit_mode AND flags & 4 <> 0) AS is_breakpoint,
    has_breakpoint_flag(flags) OR flags & 4 <> 0 AS may_be_breakpoint,
    has_long_ttl_flag(flags) AS asks_long_ttl,
    request_bytes = tools_bytes AS ends_tools,
    bytes = head_bytes AS ends_head,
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
