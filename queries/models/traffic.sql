-- Question: What does the replay need to know about each call?
-- Row: a replayed call. Only the `judged` ones get causes and costs; the others just use the cache.
-- Parameters: service, version, since_us, until_us
WITH smallest AS (
    SELECT stratum, min(nullif(cache_read_tokens + coalesce(cache_write_tokens, 0), 0)) AS least_cached
    FROM replayed_calls
    GROUP BY stratum
),

kept AS (
    SELECT c.*, s.least_cached, coalesce(f.head_hash, 0) AS family
    FROM replayed_calls AS c
    INNER JOIN smallest AS s ON c.stratum = s.stratum
    LEFT JOIN prompt_families AS f ON c.stratum = f.stratum AND c.head_hash = f.head_hash
)

SELECT
    call_key, stratum, fold,
    CAST(hash(service) >> 16 AS BIGINT) AS service_id,
    CAST(hash(service, coalesce(route, '')) >> 16 AS BIGINT) AS route_id,
    stratum + family AS workload,
    CAST(hash(coalesce(host, ''), coalesce(region, ''), coalesce(workspace, '')) >> 16 AS BIGINT)
        + coalesce(partition_hash, 0) AS scope_id,
    CAST(hash(coalesce(provider, ''), coalesce(model, '')) >> 16 AS BIGINT) AS model_id,
    tools_settings, system_settings, message_settings,
    selected,
    selected AND has_usage AS judged,
    key_id IS NOT NULL AS hashed,
    start_us,
    -- A write can be read once its response has begun, which takes half a second where nothing says.
    start_us + greatest(coalesce(ttft_us, duration_us, 500000), 1) AS ready_us,
    coalesce(cache_kind, 'automatic') IN ('explicit', 'implicit') AS needs_markers,
    coalesce(cache_kind, 'automatic') = 'automatic' AND coalesce(cache_mode, '') <> 'off' AS caches_all,
    coalesce(cache_kind, '') = 'implicit' AND coalesce(cache_mode, '') <> 'explicit' AS marks_itself,
    -- Whatever the provider cached was long enough, whatever the catalog says.
    least(coalesce(min_tokens, 1024), least_cached) AS minimum,
    CAST(coalesce(short_ttl_s, 300) AS INTEGER) AS short_s,
    CAST(coalesce(long_ttl_s, short_ttl_s, 300) AS INTEGER) AS long_s,
    -- OpenAI looks back only from the breakpoint that it places itself.
    CASE
        WHEN cache_kind = 'implicit' AND cache_mode = 'explicit' THEN 0
        ELSE CAST(coalesce(look_back, 1000000) AS INTEGER)
    END AS reach,
    coalesce(look_back_unit, 'block') = 'step' AS reach_in_steps,
    coalesce(granularity, 1) AS grain,
    coalesce(max_cached_tokens, 1000000000) AS cap,
    input_tokens AS billed_tokens,
    -- Sums over several passes say nothing about the prompt's length, so a typical density stands in.
    coalesce(
        prompt_tokens, CASE WHEN NOT multi_pass THEN input_tokens END, point_bytes[-1] // 4, input_tokens
    ) AS total_tokens,
    input_tokens IS NOT NULL AND prompt_tokens IS NULL AND NOT multi_pass AND NOT contradictory AS one_pass,
    cache_read_tokens AS read_tokens,
    cache_write_tokens AS written_tokens,
    long_write_tokens AS written_long_tokens,
    cache_write_long_tokens IS NOT NULL AS lifetime_reported,
    input_price, read_price, write_price,
    coalesce(long_write_price, write_price) AS long_price,
    input_cost_usd AS billed_usd,
    uncached_cost_usd AS uncached_usd,
    message_count, previous_message_count, turn_hash, previous_turn_hash,
    thinking_blocks, previous_thinking_blocks,
    previous_response_id IS NOT NULL OR conversation_hash IS NOT NULL AS held_on_server,
    masked_bytes, masked_message_bytes, masked_sample,
    tools_bytes,
    point_bytes[-1] AS total_bytes,
    miss_reason,
    family
FROM kept
