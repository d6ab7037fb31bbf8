-- Question: By how much must a sample's figures be multiplied to match the exact totals?
-- Row: a stratum. Every weight is 1 where all its calls were replayed.
-- Parameters: service, version, since_us, until_us, replay_limit
-- Kept as: view
WITH sampled AS (
    SELECT
        stratum, count(*) AS calls, sum(billed_tokens - read_tokens) AS unread,
        sum(billed_usd) AS billed, sum(uncached_usd) AS uncached
    FROM traffic
    WHERE judged
    GROUP BY stratum
)

SELECT
    s.stratum AS stratum,
    s.stride > 1 AS is_sampled,
    s.judged_calls / p.calls AS call_weight,
    CASE WHEN p.unread > 0 THEN s.unread_tokens / p.unread ELSE 1 END AS token_weight,
    CASE WHEN is_sampled AND p.billed > 0 THEN s.cost_usd / p.billed ELSE 1 END AS cost_weight,
    CASE WHEN is_sampled AND p.uncached > 0 THEN s.uncached_usd / p.uncached ELSE 1 END AS uncached_weight
FROM strata AS s
INNER JOIN sampled AS p ON s.stratum = p.stratum
