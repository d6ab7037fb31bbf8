-- Question: How did each service's hit rate and cost develop, and how much do they vary from call to call?
-- Row: One version's calls within a 200th of a service's calls with usage, in the order of time.
-- Each pair of quantities comes with the sums of squares and products that the error of its ratio needs.
WITH numbered AS (
    SELECT
        service,
        version,
        start_us,
        CAST(input_tokens AS DOUBLE) AS tokens,
        CAST(cache_read_tokens AS DOUBLE) AS reads,
        CASE WHEN input_tokens < min_tokens THEN 1 END AS too_short,
        input_cost_usd AS cost,
        uncached_cost_usd AS uncached,
        (row_number() OVER (PARTITION BY service ORDER BY start_us, call_key) - 1) * 200
            // count(*) OVER (PARTITION BY service) AS slice
    FROM selected_calls
    WHERE has_usage
)

SELECT
    service,
    version,
    min(start_us) AS first_us,
    max(start_us) AS last_us,
    count(*) AS calls,
    count(too_short) AS short_calls,
    count(cost) AS priced_calls,
    sum(tokens) AS tokens_sum,
    sum(reads) AS reads_sum,
    sum(tokens * tokens) AS tokens_tokens,
    sum(tokens * reads) AS tokens_reads,
    sum(reads * reads) AS reads_reads,
    coalesce(sum(uncached), 0) AS uncached_sum,
    coalesce(sum(cost), 0) AS cost_sum,
    coalesce(sum(uncached * uncached), 0) AS uncached_uncached,
    coalesce(sum(uncached * cost), 0) AS uncached_cost,
    coalesce(sum(cost * cost), 0) AS cost_cost
FROM numbered
GROUP BY service, version, slice
ORDER BY service, slice, first_us, version
