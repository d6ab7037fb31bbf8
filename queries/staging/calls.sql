-- Question: Which calls were made, how many tokens did they read and write, and what did their input cost?
-- Row: One inference call that the provider accepted, however many spans described it. Unknown is NULL.
-- Parameters: none
SELECT
    service,
    route,
    version,
    provider,
    model,
    response_id,
    make_timestamp(nullif(start_us, 0)) AS start_time,
    input_tokens,
    cache_read_tokens,
    cache_write_tokens,
    output_tokens,
    input_cost_usd,
    uncached_cost_usd,
    cache_write_long_tokens,
    has_usage,
    contradictory,
    duration_us / 1000 AS duration_ms,
    ttft_us / 1000 AS ttft_ms,
    streamed,
    outcome,
    miss_reason,
    call_site,
    host,
    region,
    tier,
    source,
    trace_id,
    span_id
FROM priced_calls
