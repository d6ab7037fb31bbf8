-- Question: Which service, route and model is each workload?
-- Row: a workload with a selected call.
-- Parameters: service, version, since_us, until_us
WITH any_calls AS (
    SELECT workload, min(call_key) AS any_call, max(family) AS prompt_family
    FROM traffic
    WHERE selected
    GROUP BY workload
)

SELECT
    a.workload, a.prompt_family, c.service, c.route, c.provider, c.model, c.api, c.request_model, c.cache_kind,
    c.min_tokens IS NOT NULL AS minimum_is_known
FROM any_calls AS a
INNER JOIN nearby_calls AS c ON a.any_call = c.call_key
