-- Question: What share of the input tokens was read from the cache, and what did the calls cost?
-- Row: One service, split further by each parameter that is set. Tokens cover the calls with usage.
-- The input's dollars cover the calls that can be priced. The output's and the total are NULL unless all can.
-- `known_cost_usd` is the input and output that can be priced: a lower bound of the total.
-- So is `calls`, with any `uncounted_sums`.
-- Key: service, route, model, version, time_us
-- The parameters are `by_route`, `by_model` and `by_version`, each 1 or NULL, and `bucket_us`.
WITH grouped AS (
    SELECT
        service,
        CASE WHEN getvariable('by_route') = 1 THEN route END AS group_route,
        CASE WHEN getvariable('by_model') = 1 THEN model END AS group_model,
        CASE WHEN getvariable('by_version') = 1 THEN version END AS group_version,
        start_us - start_us % getvariable('bucket_us') AS time_us,
        sum(coalesce(summed_calls, 1)) AS calls,
        sum(CASE WHEN has_usage THEN coalesce(summed_calls, 1) ELSE 0 END) AS calls_with_usage,
        count(CASE WHEN is_sum AND summed_calls IS NULL THEN 1 END) AS uncounted_sums,
        count(CASE WHEN has_usage AND NOT is_sum THEN 1 END) AS single_calls_with_usage,
        count(CASE WHEN has_usage AND NOT is_sum AND cache_read_tokens > 0 THEN 1 END) AS reading_calls,
        sum(CASE WHEN has_usage THEN input_tokens END) AS total_tokens,
        sum(CASE WHEN has_usage THEN cache_read_tokens END) AS read_tokens,
        -- Reads whose writes went unreported would pass for a perfect rate.
        sum(CASE WHEN has_usage AND cache_write_tokens IS NOT NULL THEN cache_read_tokens END) AS matched_read_tokens,
        sum(CASE WHEN has_usage THEN cache_write_tokens END) AS written_tokens,
        sum(CASE WHEN input_cost_usd IS NOT NULL THEN coalesce(summed_calls, 1) ELSE 0 END) AS priced_call_count,
        sum(input_cost_usd) AS input_usd,
        sum(uncached_cost_usd) AS uncached_usd,
        CASE WHEN count(output_cost_usd) = count(*) THEN sum(output_cost_usd) END AS output_usd,
        sum(counted_output_usd) AS known_output_usd
    FROM selected_calls
    GROUP BY 1, 2, 3, 4, 5
)

SELECT
    service,
    group_route AS route,
    group_model AS model,
    group_version AS version,
    time_us,
    calls,
    calls - calls_with_usage AS calls_without_usage,
    total_tokens AS input_tokens,
    read_tokens AS cache_read_tokens,
    written_tokens AS cache_write_tokens,
    read_tokens / nullif(total_tokens, 0) AS hit_rate,
    matched_read_tokens / nullif(matched_read_tokens + written_tokens, 0) AS prefix_hit_rate,
    reading_calls / nullif(single_calls_with_usage, 0) AS call_hit_rate,
    matched_read_tokens / nullif(written_tokens, 0) AS reads_per_write,
    calls_with_usage - priced_call_count AS unpriced_calls,
    input_usd AS input_cost_usd,
    uncached_usd AS uncached_cost_usd,
    uncached_usd - input_usd AS net_saving_usd,
    output_usd AS output_cost_usd,
    CASE WHEN priced_call_count = calls THEN input_usd + output_usd END AS total_cost_usd,
    coalesce(input_usd + known_output_usd, input_usd, known_output_usd) AS known_cost_usd,
    uncounted_sums
FROM grouped
ORDER BY service, time_us, total_tokens DESC NULLS LAST, route, model, version
