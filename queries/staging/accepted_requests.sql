-- Question: Which requests did a provider accept, and are their token counts usable?
-- Row: One inference call, or one request about an explicit cache, without prices.
-- Key: call_key
WITH checked AS (
    SELECT
        *,
        contradictory OR coalesce(
            coalesce(cache_read_tokens, 0) + coalesce(cache_write_tokens, 0) > input_tokens, false
        ) AS counts_disagree
    FROM stored_calls
    WHERE outcome <> 'rejected'
)

SELECT
    * EXCLUDE (service, contradictory, counts_disagree),
    coalesce(checked.service, 'unknown_service') AS service,
    counts_disagree AS contradictory,
    input_tokens IS NOT NULL AND cache_read_tokens IS NOT NULL AND NOT counts_disagree AS has_usage
FROM checked
