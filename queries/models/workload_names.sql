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
    a.workload, a.prompt_family, c.stratum, c.stride, c.service, c.route, c.provider, c.model, c.api,
    c.request_model, c.cache_kind,
    c.min_tokens IS NOT NULL AS minimum_is_known,
    -- Taking this share of its replayed calls gives every call of the service the same chance.
    c.stride / max(c.stride) OVER (PARTITION BY c.service) AS even_share
FROM any_calls AS a
INNER JOIN replayed_calls AS c ON a.any_call = c.call_key
