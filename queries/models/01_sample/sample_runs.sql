-- Question: Which calls are in the sample? It takes runs of consecutive calls, spread over the whole period.
-- Row: a call of a sampled stratum. A `stretch` is consecutive calls that are all in the sample, or all out of it.
-- Key: call_key
--
-- A call's chance grows with its cost, and the dearest are certain. The calls are dealt into rounds whose chances add
-- up to one run. All runs of a round begin together, and last the longer the dearer the calls that they take. So the
-- turns of a conversation stay together as it grows.
WITH chances AS (
    SELECT
        c.call_key, s.stratum, s.run_length, c.start_us, c.is_selected, c.has_usage,
        c.input_tokens - c.cache_read_tokens AS unread_tokens,
        c.input_cost_usd AS billed_usd,
        c.uncached_cost_usd AS uncached_usd,
        coalesce(call_cost(billed_usd, unread_tokens) / nullif(s.cost, 0), 1 / s.calls) AS cost_share,
        CAST(round(certain() * least(
            greatest((1 + cost_share * s.calls) / 2 / s.stride, cost_share * getvariable('stratum_min_calls')), 1
        )) AS BIGINT) AS chance
    FROM nearby_calls AS c
    INNER JOIN (SELECT stratum, calls, cost, stride, run_length FROM strata WHERE stride > 1) AS s
        ON c.stratum = s.stratum
),

rounds AS (
    SELECT
        *,
        row_number() OVER in_time AS number_in_stratum,
        CAST(sum(chance) OVER in_time - chance AS BIGINT) // run_length AS progress,
        progress // certain() AS sample_round,
        -- The runs move about within their rounds, so that no rhythm in the traffic can line up with them.
        (progress + CAST(round(lot_of(scrambled(sample_round)) * certain()) AS BIGINT)) % certain() < chance
            AS in_sample
    FROM chances
    WINDOW in_time AS (
        PARTITION BY stratum ORDER BY start_us, call_key ROWS BETWEEN UNBOUNDED PRECEDING AND CURRENT ROW
    )
)

SELECT
    call_key, stratum, number_in_stratum, sample_round, in_sample,
    number_in_stratum - row_number() OVER (PARTITION BY stratum, in_sample ORDER BY number_in_stratum) AS stretch,
    chance / certain() AS chance,
    is_selected, has_usage, unread_tokens, billed_usd, uncached_usd
FROM rounds
