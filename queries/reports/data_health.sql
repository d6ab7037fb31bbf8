-- Question: What is missing from, or odd about, each service's calls?
-- Row: One service. Each count is of requests in the period; only `rejected_calls` counts rejected ones.
-- Key: service
WITH judged AS (
    SELECT
        service,
        truncated,
        key_id,
        CASE
            WHEN has_usage THEN 'usable'
            WHEN contradictory THEN 'contradictory'
            WHEN input_tokens IS NOT NULL THEN 'no_cache_counts'
            WHEN outcome = 'incomplete' THEN 'cut_off'
            WHEN streamed AND coalesce(api = 'openai.chat', provider LIKE '%openai%') THEN 'chat_stream'
            ELSE 'no_usage'
        END AS usage
    FROM counted_calls
),

counts AS (
    SELECT
        service,
        count(*) AS calls,
        count(CASE WHEN usage = 'chat_stream' THEN 1 END) AS chat_streams,
        count(CASE WHEN usage = 'cut_off' THEN 1 END) AS cut_off_calls,
        count(CASE WHEN usage = 'no_usage' THEN 1 END) AS silent_calls,
        count(CASE WHEN usage = 'no_cache_counts' THEN 1 END) AS calls_without_cache_counts,
        count(CASE WHEN usage = 'contradictory' THEN 1 END) AS contradictory_calls,
        count(CASE WHEN truncated THEN 1 END) AS truncated_calls,
        count(CASE WHEN key_id IS NULL THEN 1 END) AS unhashed_calls,
        count(DISTINCT key_id) AS hash_keys
    FROM judged
    GROUP BY service
),

rejections AS (
    SELECT coalesce(stored_calls.service, 'unknown_service') AS sender, count(*) AS rejected
    FROM stored_calls
    WHERE outcome = 'rejected' AND in_period(start_us)
    GROUP BY sender
)

SELECT counts.*, coalesce(rejected, 0) AS rejected_calls
FROM counts
LEFT JOIN rejections ON service = sender
ORDER BY service
