-- Question: Which kinds of block take no breakpoint, for each model, host and API in the store?
-- Row: One combination of `used_endpoints`, and a kind of block.
-- Key: model, request_model, provider, host, api, block_kind
-- The catalog fills `unmarkable_rows`.
SELECT model, request_model, provider, host, api, block_kind FROM unmarkable_rows
