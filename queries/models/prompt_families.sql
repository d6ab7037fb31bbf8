-- Question: Which routes mix several prompts, each common enough to deserve its own advice?
-- Row: a prompt head that opens at least five conversations and a tenth of its route's calls.
-- Parameters: service, version, since_us, until_us
WITH turns AS (
    SELECT service, route_name, model_name, head_hash, message_count, count(*) AS calls
    FROM nearby_calls
    WHERE selected
    GROUP BY service, route_name, model_name, head_hash, message_count
),

heads AS (
    SELECT
        service, route_name, model_name, head_hash,
        max(calls) AS conversations,
        sum(calls) / sum(sum(calls)) OVER (PARTITION BY service, route_name, model_name) AS call_share
    FROM turns
    GROUP BY service, route_name, model_name, head_hash
)

SELECT service, route_name, model_name, head_hash
FROM heads
WHERE head_hash <> 0 AND conversations >= 5 AND call_share BETWEEN 0.1 AND 0.95
