-- Question: What did each call cost, and what would its input have cost with no cache?
-- Row: One accepted inference call, at any time and in any service. Both input costs are known, or neither is.
-- Key: call_key
WITH completed AS (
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
        ) AS billed_write_tokens,
        -- Audio is priced as text, plus a surcharge, part of which a read saves.
        least(coalesce(audio_tokens, 0), coalesce(input_tokens, 0)) AS billed_audio_tokens,
        coalesce(audio_price - input_price, 0) AS audio_extra_price,
        coalesce(audio_extra_price - (audio_read_price - read_price), 0) AS audio_saving_price
    FROM billed_requests
    WHERE operation = 'inference'
),

split AS (
    SELECT
        *,
        CASE
            WHEN lifetime_assumed THEN coalesce(marked_long_tokens, 0)
            ELSE least(coalesce(cache_write_long_tokens, 0), coalesce(billed_write_tokens, 0))
        END AS long_write_tokens,
        audio_in_read(input_tokens, cache_read_tokens, billed_audio_tokens) AS least_audio_read_tokens,
        audio_saving_price * least(
            greatest(coalesce(audio_read_tokens, 0), least_audio_read_tokens), billed_audio_tokens, cache_read_tokens
        ) AS audio_saving_usd,
        billed_audio_tokens * audio_extra_price - audio_saving_usd AS billed_audio_usd
    FROM completed
    LEFT JOIN unsplit_writes ON unsplit_key = call_key
),

costed AS (
    SELECT
        *,
        CASE WHEN has_usage AND billed_write_tokens IS NOT NULL THEN prompt_cost(
            input_tokens, cache_read_tokens, cache_read_tokens + long_write_tokens,
            cache_read_tokens + billed_write_tokens, input_price, read_price, long_write_price, write_price
        ) + billed_audio_usd
        END AS input_cost_usd
    FROM split
)

SELECT
    * EXCLUDE (billed_write_tokens, audio_extra_price, least_audio_read_tokens, billed_audio_usd, unsplit_key, marked_long_tokens),
    CASE WHEN input_cost_usd IS NOT NULL THEN input_tokens * input_price + billed_audio_tokens * audio_extra_price END
        AS uncached_cost_usd,
    -- A reply that was cut off was billed for more output than it had counted by then.
    output_tokens * output_price AS counted_output_usd,
    CASE WHEN outcome = 'complete' THEN counted_output_usd END AS output_cost_usd,
    -- The surcharge with no read, set so that `audio_surcharge` gives the billed one for the call's own read.
    billed_audio_usd + least_audio_read_tokens * audio_saving_price AS unread_audio_usd
FROM costed
