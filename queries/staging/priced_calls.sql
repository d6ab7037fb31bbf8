-- Question: What did each call's input cost, and what would it have cost with no cache?
-- Row: One accepted inference call, at any time and in any service. Both costs are known, or neither is.
-- Parameters: none
WITH marked AS (
    SELECT
        *,
        coalesce(cache_write_tokens > 0 AND cache_write_long_tokens IS NULL AND long_ttl_s > 0, false)
            AS lifetime_assumed,
        -- An unreported write matters only where writing costs extra and there was room for one.
        coalesce(
            cache_write_tokens,
            CASE
                WHEN write_price = input_price OR cache_read_tokens = input_tokens OR input_tokens < min_tokens
                    THEN 0
            END
        ) AS billed_write_tokens
    FROM billed_requests
    WHERE operation = 'inference'
),

split AS (
    SELECT
        *,
        -- With no split reported, the request's markers tell (flag 1: marked; flag 2: the long lifetime).
        -- Where both kinds occur, the long lifetime covers the prompt up to the last long marker.
        CASE
            WHEN NOT lifetime_assumed THEN least(coalesce(cache_write_long_tokens, 0), coalesce(billed_write_tokens, 0))
            WHEN coalesce(len(list_filter(point_flags, lambda flags: flags % 4 = 3)), 0) = 0 THEN 0
            WHEN len(list_filter(point_flags, lambda flags: flags % 4 = 1)) = 0 THEN cache_write_tokens
            ELSE least(cache_write_tokens, greatest(0, CAST(round(
                input_tokens / point_bytes[-1] * point_bytes[
                    len(point_flags) + 1
                    - list_position(list_reverse(list_transform(point_flags, lambda flags: flags % 4)), 3)
                ]
            ) AS BIGINT) - cache_read_tokens))
        END AS long_write_tokens
    FROM marked
),

costed AS (
    SELECT
        *,
        CASE WHEN has_usage THEN
            (input_tokens - cache_read_tokens - billed_write_tokens) * input_price
            + (billed_write_tokens - long_write_tokens) * write_price
            + CASE WHEN cache_read_tokens > 0 THEN cache_read_tokens * read_price ELSE 0 END
            + CASE WHEN long_write_tokens > 0 THEN long_write_tokens * long_write_price ELSE 0 END
        END AS input_cost_usd
    FROM split
)

SELECT
    * EXCLUDE (billed_write_tokens),
    CASE WHEN input_cost_usd IS NOT NULL THEN input_tokens * input_price END AS uncached_cost_usd
FROM costed
