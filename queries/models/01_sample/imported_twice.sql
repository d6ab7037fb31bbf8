-- Question: Which rows of logs describe a call that another row describes too?
-- Row: one such row, with a hash that its copies share.
-- Key: call_key
-- It depends on no parameter, so a report that turns to each service in turn seeks them only once.
WITH imported AS NOT MATERIALIZED (
    SELECT call_key, service,
        hash(start_us, response_id, coalesce(model, ''), coalesce(input_tokens, 0)) AS identity
    FROM accepted_requests
    WHERE source IN ('exchange_log', 'usage_table') AND response_id <> ''
)

SELECT call_key, service, identity
FROM imported
WHERE identity IN (SELECT identity FROM imported GROUP BY identity HAVING count(*) > 1)
