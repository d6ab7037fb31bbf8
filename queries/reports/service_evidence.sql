-- Question: Is a hit faster than a miss, how many whole days are there, and is there one hash key?
-- Row: a service. Times are medians of the time to the first token, in seconds.
-- Key: service
WITH key_periods AS (
    SELECT service, key_id, min(start_us) AS first_us, max(start_us) AS last_us
    FROM counted_calls
    GROUP BY service, key_id
),

periods AS (
    SELECT service, max(last_us) AS end_us, (max(last_us) - min(first_us)) // 86400000000 AS days
    FROM key_periods
    GROUP BY service
),

timed AS (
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
        -- TTLs as the provider reported them.
        max(start_us) FILTER (WHERE cache_write_long_tokens > 0) AS last_long_us,
        min(start_us) FILTER (WHERE cache_write_long_tokens > 0) AS first_long_us,
        max(start_us) FILTER (WHERE cache_write_tokens > 0 AND cache_write_long_tokens = 0) AS last_short_us,
        min(start_us) FILTER (WHERE cache_write_tokens > 0 AND cache_write_long_tokens = 0) AS first_short_us
    FROM counted_calls AS c
    INNER JOIN periods AS s ON c.service = s.service
    GROUP BY c.service
),

ordered AS (
    SELECT
        service, first_us,
        max(last_us) OVER (
            PARTITION BY service ORDER BY first_us, key_id ROWS BETWEEN UNBOUNDED PRECEDING AND 1 PRECEDING
        ) AS others_until_us
    FROM key_periods
    WHERE key_id IS NOT NULL
),

key_counts AS (
    SELECT service, count(*) FILTER (WHERE first_us <= others_until_us) AS overlapping_keys
    FROM ordered
    GROUP BY service
)

SELECT timed.*, coalesce(k.overlapping_keys, 0) > 0 AS keys_overlap
FROM timed
LEFT JOIN key_counts AS k ON timed.service = k.service
ORDER BY timed.service
