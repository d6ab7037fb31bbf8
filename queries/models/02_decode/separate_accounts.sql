-- Question: On which routes does each credential have a cache of its own? Keys of one account share theirs.
-- Row: a stratum that caches, on which most credentials read nothing of a head that another has just sent.
-- Key: stratum
-- Kept as: view
-- Only if: SELECT 1 FROM replayed_calls GROUP BY stratum HAVING min(account) <> max(account)
-- Otherwise: SELECT stratum FROM strata WHERE FALSE
WITH sent AS (
    SELECT
        stratum, cache_read_tokens, cache_write_tokens,
        row_number() OVER (PARTITION BY stratum, exact_head_hash, account ORDER BY start_us, call_key) = 1
            AND seconds(start_us - lag(start_us + coalesce(ttft_us, duration_us, 0)) OVER same_head)
                BETWEEN 0 AND coalesce(short_ttl_s, getvariable('assumed_ttl_s')) AS finds_it_warm_for_another
    FROM replayed_calls
    WHERE account IS NOT NULL AND exact_head_hash <> 0 AND has_usage
    WINDOW same_head AS (PARTITION BY stratum, exact_head_hash ORDER BY start_us, call_key)
)

SELECT stratum
FROM sent
GROUP BY stratum
HAVING max(cache_read_tokens + coalesce(cache_write_tokens, 0)) > 0
    AND avg(CASE WHEN finds_it_warm_for_another THEN CAST(cache_read_tokens = 0 AS INTEGER) END) > 1 / 2
