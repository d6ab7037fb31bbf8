-- Question: Which calls are replayed, and what was stored about them?
-- Row: every call of a small stratum; of a large one, its sample and the calls around it.
-- Key: call_key
SELECT
    c.call_key, c.stratum, s.stride,
    c.is_selected AND coalesce(x.in_sample, TRUE) AS is_selected,
    coalesce(x.fold, 0) AS fold,
    coalesce(x.call_weight, 1) AS call_weight, coalesce(x.token_weight, 1) AS token_weight,
    coalesce(x.billed_weight, 1) AS billed_weight, coalesce(x.uncached_weight, 1) AS uncached_weight,
    -- Who sent it, where to, and when.
    c.service, c.route, c.call_site, c.trace_id, c.response_id, c.previous_response_id,
    c.api, c.provider, c.host, c.region, c.workspace, c.upstream, c.account, c.client, c.model, c.request_model,
    c.start_us, c.ttft_us, c.duration_us,
    -- Its usage.
    c.has_usage, c.multi_pass, c.contradictory, c.miss_reason, c.input_tokens, c.prompt_tokens,
    c.cache_read_tokens, c.cache_write_tokens, c.cache_write_long_tokens, c.long_write_tokens,
    -- Its prices and cache rules.
    c.input_cost_usd, c.uncached_cost_usd, c.input_price, c.read_price, c.write_price, c.long_write_price,
    c.billed_audio_tokens, c.unread_audio_usd, c.audio_saving_price,
    c.cache_kind, c.min_tokens, c.short_ttl_s, c.long_ttl_s, c.look_back, c.granularity, c.max_cached_tokens,
    c.first_section, c.drops_thinking,
    -- Its fingerprint.
    c.key_id, c.approximate, c.cache_mode, c.partition_hash, c.tools_settings, c.system_settings,
    c.message_settings, c.message_count, c.previous_message_count, c.turn_hash, c.previous_turn_hash,
    c.conversation_hash, c.thinking_blocks, c.previous_thinking_blocks, c.masked_bytes, c.masked_message_bytes,
    c.masked_sample, c.head_hash, c.exact_head_hash, c.own_head_points, c.tools_bytes, c.point_stable, c.point_values,
    c.point_order, c.point_bytes, c.point_place, c.point_flags,
    CASE WHEN c.look_back_unit = 'step' THEN c.point_step ELSE c.point_block END AS point_step,
    -- What the second encoding adds.
    c.encoding, c.system_hash, c.system_values_hash, c.system_unordered_hash, c.has_thinking_budget,
    c.history_blocks, c.image_blocks, c.tool_result_bytes, c.tool_ids_hash, c.tool_arguments_hash,
    c.previous_history_blocks, c.previous_image_blocks, c.previous_tool_result_bytes, c.previous_tool_ids_hash,
    c.previous_tool_arguments_hash,
    c.point_section_stable, c.point_section_values, c.point_kind,
    c.tool_count, c.tool_hashes, c.tool_sizes, c.piece_hashes, c.piece_sizes, c.piece_places,
    c.head_values_kind, c.message_values_kind,
    -- Users can work this out with their key, so it is never renamed.
    c.head_hash AS keyed_head_hash,
    -- Where its tools and its head end.
    list_position(c.point_bytes, c.tools_bytes) AS tools_position,
    head_bytes_of(c.point_bytes, c.point_flags) AS head_bytes
FROM nearby_calls AS c
INNER JOIN strata AS s ON c.stratum = s.stratum
LEFT JOIN sampled_calls AS x ON c.call_key = x.call_key
WHERE s.stride = 1 OR x.call_key IS NOT NULL
