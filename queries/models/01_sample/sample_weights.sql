-- Question: By how much must a sample's figures be multiplied to match the exact totals?
-- Row: a stratum. Every weight is 1 where all its calls were replayed.
-- Key: stratum
-- Kept as: view
-- Only if: SELECT 1 FROM strata WHERE stride > 1
-- Otherwise: SELECT stratum, 1e0 AS call_weight, 1e0 AS token_weight,
--   1e0 AS billed_weight, 1e0 AS uncached_weight FROM strata
WITH sampled AS (
    SELECT
        stratum,
        count(*) AS calls,
        sum(input_tokens - cache_read_tokens) AS unread_tokens,
        sum(input_cost_usd) AS billed_usd,
        sum(uncached_cost_usd) AS uncached_usd
    FROM replayed_calls
    WHERE is_selected AND has_usage
    GROUP BY stratum
)

SELECT
    s.stratum,
    s.judged_calls / p.calls AS call_weight,
    CASE WHEN p.unread_tokens > 0 THEN s.unread_tokens / p.unread_tokens ELSE 1 END AS token_weight,
    CASE WHEN s.stride > 1 AND p.billed_usd > 0 THEN s.billed_usd / p.billed_usd ELSE 1 END AS billed_weight,
    CASE WHEN s.stride > 1 AND p.uncached_usd > 0 THEN s.uncached_usd / p.uncached_usd ELSE 1 END AS uncached_weight
FROM strata AS s
INNER JOIN sampled AS p ON s.stratum = p.stratum
