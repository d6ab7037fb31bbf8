-- Question: Which calls only repeat one of the chosen service, because their log was imported under both?
-- Row: a copy that reports leave out. The chosen service keeps its own, and else the first by name does.
-- Key: call_key
WITH imported AS NOT MATERIALIZED (
    SELECT call_key, service,
        hash(start_us, response_id, coalesce(model, ''), coalesce(input_tokens, 0)) AS identity
    FROM accepted_requests
    -- A log's rows under another service are other calls, but the chosen service's must not seem to race them.
    WHERE getvariable('service') IS NOT NULL AND source IN ('exchange_log', 'usage_table') AND response_id <> ''
)

SELECT call_key
FROM imported
WHERE identity IN (SELECT identity FROM imported GROUP BY identity HAVING count(*) > 1)
QUALIFY dense_rank() OVER (
    PARTITION BY identity ORDER BY coalesce(service = getvariable('service'), FALSE) DESC, service
) > 1
