-- Question: Is a hit faster than a miss, and how many whole days are there?
-- Row: a service. Times are medians of the time to the first token, in seconds.
-- Key: service
WITH periods AS (
    SELECT service, max(start_us) AS end_us, (max(start_us) - min(start_us)) // 86400000000 AS days
    FROM counted_calls
    GROUP BY service
)

SELECT
    c.service AS service,
    max(s.days) AS whole_days,
    sum(CASE WHEN start_us > s.end_us - s.days * 86400000000 THEN input_tokens ELSE 0 END)
        / greatest(sum(input_tokens), 1) AS share_in_whole_days,
    quantile_cont(ttft_us, 0.5) FILTER (WHERE cache_read_tokens > 0) / 1e6 AS hit_s,
    count(ttft_us) FILTER (WHERE cache_read_tokens > 0) AS timed_hits,
    quantile_cont(ttft_us, 0.5) FILTER (WHERE cache_read_tokens = 0) / 1e6 AS miss_s,
    count(ttft_us) FILTER (WHERE cache_read_tokens = 0) AS timed_misses,
    count(*) FILTER (WHERE approximate) AS approximate_calls,
    count(*) FILTER (WHERE approximate AND client IN ('claude_code', 'codex', 'gemini_cli')) AS session_calls,
    -- TTLs as the provider reported them.
    max(start_us) FILTER (WHERE cache_write_long_tokens > 0) AS last_long_us,
    min(start_us) FILTER (WHERE cache_write_long_tokens > 0) AS first_long_us,
    max(start_us) FILTER (WHERE cache_write_tokens > 0 AND cache_write_long_tokens = 0) AS last_short_us,
    min(start_us) FILTER (WHERE cache_write_tokens > 0 AND cache_write_long_tokens = 0) AS first_short_us
FROM counted_calls AS c
INNER JOIN periods AS s ON c.service = s.service
GROUP BY c.service
ORDER BY c.service
