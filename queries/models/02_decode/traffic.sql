-- Question: What does the replay need to know about each call?
-- Row: a replayed call, numbered in the order of time. Only a judged call gets causes and costs; the others
--   just use the cache.
-- Key: call_number
WITH routes AS (
    SELECT
        stratum,
        min(nullif(cache_read_tokens + coalesce(cache_write_tokens, 0), 0)) AS least_cached_tokens,
        avg(CASE
            WHEN previous_response_id IS NULL AND conversation_hash IS NULL AND NOT multi_pass
                THEN input_tokens / nullif(point_bytes[-1], 0)
        END) AS usual_tokens_per_byte
    FROM replayed_calls
    GROUP BY stratum
),

numbered AS (
    SELECT call_key, row_number() OVER (ORDER BY start_us, call_key) AS call_number FROM replayed_calls
)

SELECT
    n.call_number, c.call_key, c.stratum, c.fold, c.is_selected,
    c.is_selected AND c.has_usage AS is_judged,
    c.key_id, c.key_id IS NOT NULL AS has_hashes,
    -- Its sections have hashes of their own, and its opening has pieces.
    coalesce(c.encoding > 1, FALSE) AS has_sections,
    short_hash(hash(c.service)) AS service_id,
    short_hash(hash(c.service, coalesce(c.route, ''))) AS route_id,
    h.head_hash AS common_head,
    short_hash(hash(c.stratum, coalesce(h.head_hash, 0))) AS workload,

    c.start_us,
    seconds(c.start_us) AS start_s,
    -- A write can be read once its response has begun, and never by a call that starts at the same instant.
    seconds(c.start_us + greatest(coalesce(c.ttft_us, c.duration_us, getvariable('assumed_ttft_us')), 1)) AS ready_s,

    -- Which cache it uses.
    cache_scope(
        c.host, c.region, c.workspace, c.upstream, CASE WHEN a.stratum IS NOT NULL THEN c.account END, c.partition_hash
    ) AS scope_id,
    a.stratum IS NOT NULL AS has_separate_accounts,
    short_hash(hash(coalesce(c.provider, ''), coalesce(c.model, ''))) AS model_id,
    c.tools_settings, c.system_settings, c.message_settings,

    -- How that cache works.
    coalesce(c.cache_kind, 'automatic') IN ('explicit', 'implicit') AS takes_breakpoints,
    coalesce(c.cache_kind, 'automatic') = 'automatic' AND coalesce(c.cache_mode, '') <> 'off' AS is_automatic,
    coalesce(c.cache_kind, '') = 'implicit' AND coalesce(c.cache_mode, '') <> 'explicit' AS in_implicit_mode,
    has_sections AND c.tools_bytes BETWEEN 1 AND c.head_bytes - 1
        AND coalesce(c.first_section = 'system', o.stratum IS NOT NULL) AS is_system_first,
    coalesce(c.drops_thinking, FALSE) AS drops_thinking,
    -- Whatever the provider cached was long enough, whatever the catalog says.
    least(coalesce(c.min_tokens, getvariable('assumed_min_tokens')), s.least_cached_tokens) AS min_tokens,
    c.max_cached_tokens,
    coalesce(c.granularity, 1) AS granularity,
    coalesce(c.short_ttl_s, getvariable('assumed_ttl_s')) AS short_ttl_s,
    coalesce(c.long_ttl_s, c.short_ttl_s, getvariable('assumed_ttl_s')) AS long_ttl_s,
    -- NULL is no limit. OpenAI looks back only from the breakpoint that it places itself.
    CASE WHEN c.cache_kind = 'implicit' AND c.cache_mode = 'explicit' THEN 0 ELSE c.look_back END AS look_back_steps,

    -- What was billed.
    c.input_tokens AS billed_tokens,
    c.cache_read_tokens AS read_tokens,
    c.cache_write_tokens AS written_tokens,
    c.long_write_tokens AS long_written_tokens,
    c.cache_read_tokens + coalesce(c.cache_write_tokens, 0) AS cached_tokens,
    c.cache_write_long_tokens IS NOT NULL AS reports_ttl,
    c.miss_reason, c.input_price, c.read_price, c.write_price,
    coalesce(c.long_write_price, c.write_price) AS long_write_price,
    c.billed_audio_tokens AS audio_tokens, c.unread_audio_usd, c.audio_saving_price,
    c.input_cost_usd AS billed_usd,
    c.uncached_cost_usd AS uncached_usd,
    -- What it stands for in a sample.
    c.call_weight, c.token_weight, c.billed_weight, c.uncached_weight,
    c.call_weight * call_cost(c.input_cost_usd, c.input_tokens - c.cache_read_tokens) AS weighted_cost,

    -- The prompt. Counts that add up several passes over it say nothing about its length.
    c.input_tokens IS NOT NULL AND c.prompt_tokens IS NULL AND NOT c.multi_pass AND NOT c.contradictory AS is_one_pass,
    coalesce(
        c.prompt_tokens,
        CASE WHEN NOT c.multi_pass THEN c.input_tokens END,
        c.point_bytes[-1] // getvariable('assumed_bytes_per_token'),
        c.input_tokens
    ) AS total_tokens,
    c.point_bytes[-1] AS total_bytes,
    c.head_bytes, c.tool_count, c.has_thinking_budget,
    coalesce(c.point_stable[c.tools_position], 0) AS tools_hash,
    -- A shuffled system text is one text, as shuffled tools are one list. Its numbers move with their sentences.
    x.shuffled_system IS NOT NULL AS is_shuffled,
    CASE WHEN is_shuffled THEN c.system_hash + c.system_values_hash ELSE 0 END AS system_order_hash,
    CASE WHEN is_shuffled THEN c.system_unordered_hash ELSE c.system_hash END AS system_hash,
    CASE WHEN is_shuffled THEN 0 ELSE c.system_values_hash END AS system_values_hash,
    CASE WHEN is_shuffled THEN tools_hash + c.system_unordered_hash ELSE c.head_hash END AS head_hash,
    coalesce(c.point_values[c.tools_position], 0) AS tools_values_hash,
    c.tools_bytes, c.masked_bytes AS masked_head_bytes, c.masked_message_bytes, c.masked_sample,
    c.message_count, c.previous_message_count, c.turn_hash, c.previous_turn_hash,
    -- A long first message ends with its question, whatever changes ahead of that.
    CASE WHEN list_sum(c.piece_sizes) > c.head_bytes - c.tools_bytes THEN c.piece_hashes[-1] END AS last_piece_hash,
    coalesce(c.image_blocks > 0, FALSE) AS has_images,
    c.thinking_blocks, c.previous_thinking_blocks,
    c.previous_response_id IS NOT NULL OR c.conversation_hash IS NOT NULL AS has_held_history,
    -- History that the provider holds is billed and has no bytes, so the route's first turns stand in.
    CASE
        WHEN has_held_history THEN coalesce(s.usual_tokens_per_byte, 1 / getvariable('assumed_bytes_per_token'))
        ELSE total_tokens / total_bytes
    END AS tokens_per_byte
FROM replayed_calls AS c
INNER JOIN numbered AS n ON c.call_key = n.call_key
INNER JOIN routes AS s ON c.stratum = s.stratum
LEFT JOIN separate_accounts AS a ON c.stratum = a.stratum
LEFT JOIN system_first_strata AS o ON c.stratum = o.stratum
LEFT JOIN shuffled_systems AS x ON c.stratum + c.system_unordered_hash = x.shuffled_system
LEFT JOIN common_heads AS h ON c.stratum = h.stratum AND c.keyed_head_hash = h.head_hash
