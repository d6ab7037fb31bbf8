-- Question: What do the provider's counts say about prompts that look alike by their sizes?
-- Row: a call under one of several keys. It equals an earlier one up to `read_bytes`. If there is a `missed_bytes`, it
--   differs before that from the one that it looks like: that was cached and not read, or had other tokens.
-- Key: call_number
WITH placed AS (
    SELECT
        p.call_number, p.bytes, p.step, p.is_last_block, p.was_last_block, c.start_us, c.look_back,
        c.start_us + greatest(coalesce(c.ttft_us, c.duration_us, getvariable('assumed_ttft_us')), 1) AS ready_us,
        coalesce(CASE WHEN p.asks_long_ttl THEN c.long_ttl_s END, c.short_ttl_s, getvariable('assumed_ttl_s')) AS ttl_s,
        c.input_tokens, c.cache_read_tokens AS read_tokens,
        c.cache_read_tokens + coalesce(c.cache_write_tokens, 0) AS cached_tokens,
        coalesce(c.granularity, 1) - 1 AS rounding_tokens,
        c.input_tokens * p.bytes / c.point_bytes[-1] AS estimated_tokens,
        coalesce(c.cache_kind, 'automatic') = 'automatic' AS is_automatic,
        CASE
            WHEN is_automatic THEN coalesce(c.cache_mode, '') <> 'off'
                AND estimated_tokens / 2 >= coalesce(c.min_tokens, getvariable('assumed_min_tokens'))
            ELSE cached_tokens > 0 AND (p.is_marked OR (
                p.is_implicit_breakpoint AND c.cache_kind = 'implicit' AND coalesce(c.cache_mode, '') <> 'explicit'
            )) AND estimated_tokens >= least(coalesce(c.min_tokens, 0), cached_tokens / 2)
        END AS is_entry,
        short_hash(hash(c.stratum, cache_scope(c.host, c.region, c.workspace, c.upstream, '', 0))) + p.size_name
            + coalesce(sum(CASE WHEN p.bytes IN (c.tools_bytes, c.head_bytes) THEN p.size_name END) OVER earlier, 0)
            + coalesce(last_value(p.order_name IGNORE NULLS) OVER so_far, 0) AS prefix
    FROM sized_positions AS p
    INNER JOIN mixed_key_calls AS c ON p.call_number = c.call_number
    WHERE c.has_usage AND NOT c.multi_pass AND c.previous_response_id IS NULL AND c.conversation_hash IS NULL
    WINDOW
        earlier AS (PARTITION BY p.call_number ORDER BY p.number ROWS BETWEEN UNBOUNDED PRECEDING AND 1 PRECEDING),
        so_far AS (PARTITION BY p.call_number ORDER BY p.number)
),

measured AS (
    SELECT
        *,
        CASE
            WHEN is_automatic THEN CASE WHEN is_last_block THEN input_tokens END
            WHEN bytes = max(CASE WHEN is_entry THEN bytes END) OVER same_call THEN cached_tokens
        END AS tokens,
        is_entry OR (was_last_block AND max(CASE WHEN is_entry THEN step END) OVER same_call - step
            BETWEEN 0 AND coalesce(look_back - 1, step)) AS is_looked_up
    FROM placed
    WINDOW same_call AS (PARTITION BY call_number)
),

-- An entry can be read once its response has begun.
events AS (
    SELECT *, TRUE AS writes, ready_us AS at_us FROM measured WHERE is_entry
    UNION ALL
    SELECT *, FALSE, start_us FROM measured
),

looked_up AS (
    SELECT
        call_number, bytes, read_tokens, rounding_tokens, estimated_tokens, is_automatic, tokens,
        arg_max(tokens, CASE WHEN writes THEN at_us END) OVER so_far AS written_tokens,
        is_looked_up AND seconds(start_us) < max(CASE WHEN writes THEN seconds(start_us) + ttl_s END) OVER so_far
            AS is_warm
    FROM events
    WINDOW so_far AS (PARTITION BY prefix ORDER BY at_us, call_number)
    QUALIFY NOT writes
),

-- Bytes only estimate tokens, so half of an estimate stands for all of it.
judged AS (
    SELECT
        call_number, bytes,
        read_tokens + rounding_tokens AS reach,
        coalesce(tokens, written_tokens) AS known_tokens,
        coalesce(
            (is_warm AND reach + getvariable('framing_tokens') < coalesce(known_tokens, estimated_tokens / 2))
                OR (tokens <> written_tokens AND reach < tokens),
            FALSE
        ) AS was_missed,
        read_tokens > 0 AND NOT was_missed
            AND (read_tokens >= coalesce(known_tokens, estimated_tokens * (1 + getvariable('sized_read_margin')))
                OR (is_warm AND NOT is_automatic)) AS was_read
    FROM looked_up
),

depths AS (
    SELECT *, max(CASE WHEN was_read THEN bytes ELSE 0 END) OVER (PARTITION BY call_number) AS read_to FROM judged
)

SELECT
    call_number, max(read_to) AS read_bytes,
    min(CASE WHEN was_missed AND bytes > read_to THEN bytes END) AS missed_bytes
FROM depths
GROUP BY call_number
