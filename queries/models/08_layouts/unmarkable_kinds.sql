-- Question: Which kinds of block does each workload's API refuse a breakpoint on?
-- Row: a workload and a kind of block.
-- Key: workload, block_kind
SELECT n.workload, e.block_kind
FROM workload_names AS n
INNER JOIN unmarkable_by_endpoint AS e
    ON coalesce(n.model, '') = e.model
    AND coalesce(n.request_model, '') = e.request_model
    AND coalesce(n.provider, '') = e.provider
    AND coalesce(n.host, '') = e.host
    AND coalesce(n.api, '') = e.api
