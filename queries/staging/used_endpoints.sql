-- Question: For which models, hosts and APIs must the catalog say what a request may hold?
-- Row: One combination that occurs in the store. Unknown is the empty string, so that it can be joined.
-- Key: model, request_model, provider, host, api
WITH used AS (
    SELECT DISTINCT model, request_model, provider, host, api FROM stored_calls
)

SELECT DISTINCT
    coalesce(used.model, '') AS model,
    coalesce(used.request_model, '') AS request_model,
    coalesce(used.provider, '') AS provider,
    coalesce(used.host, '') AS host,
    coalesce(used.api, '') AS api
FROM used
