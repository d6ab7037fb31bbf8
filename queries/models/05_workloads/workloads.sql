-- Question: Which groups of calls can be given one policy, and what is each like today?
-- Row: a workload with a judged call. Counts are of its replayed calls; money is scaled to all of them.
-- Key: workload
WITH ttls AS (
    SELECT
        p.workload,
        -- The TTL of most of its fixed breakpoints, and of most of those that move.
        avg(CASE WHEN p.is_fixed THEN CAST(p.has_long_ttl AS INTEGER) END) > 1 / 2 AS fixed_is_long,
        avg(CASE WHEN NOT p.is_fixed THEN CAST(p.has_long_ttl AS INTEGER) END) > 1 / 2 AS moving_is_long,
        avg(CAST(p.asks_long_ttl AS INTEGER)) > getvariable('asks_long_ttl_share') AS asks_long_ttl
    FROM positions AS p
    INNER JOIN traffic AS t ON p.call_number = t.call_number
    WHERE p.is_breakpoint AND t.is_judged
    GROUP BY p.workload
),

summed AS (
    SELECT
        t.workload,
        count(*) AS calls,
        count(d.call_number) AS hashed_calls,
        count(CASE WHEN s.is_replayable THEN 1 END) AS replayable_calls,
        count(CASE WHEN d.breakpoint_depth IS NOT NULL OR t.cached_tokens > 0 THEN 1 END) AS marked_calls,
        count(CASE WHEN s.is_unstable THEN 1 END) AS unstable_calls,
        -- A value varies in the first message, and none ahead of it.
        coalesce(bool_or(s.is_unstable AND d.masked_bytes > d.head_bytes AND d.sorted_bytes >= d.head_bytes), FALSE)
            AS has_unstable_message,
        max(t.start_s) AS last_s,
        sum(t.cached_tokens) AS cached_tokens,
        sum(t.billed_usd) AS billed_usd,
        sum(t.uncached_usd) AS uncached_usd,

        bool_or(t.takes_breakpoints) AS takes_breakpoints,
        bool_or(t.in_implicit_mode) AS in_implicit_mode,
        max(t.min_tokens) AS min_tokens,
        max(t.short_ttl_s) AS short_ttl_s,
        max(t.long_ttl_s) AS long_ttl_s,
        max(t.granularity) AS granularity,
        max(t.look_back_steps) AS look_back_steps,

        CAST(round(avg(d.head_depth)) AS BIGINT) AS head_tokens,
        coalesce(bool_or(d.head_depth > 0 AND d.head_depth < t.min_tokens), FALSE) AS has_short_head,
        -- A prefix that falls one token short caches nothing, so the padding allows for its estimated length.
        max(CASE WHEN d.head_depth > 0 THEN t.min_tokens - d.head_depth + d.head_tolerance END)
            + getvariable('padding_margin_tokens') AS pad_tokens,
        max(CASE WHEN s.previous_call IS NOT NULL THEN d.turn_steps END) AS longest_turn_steps,
        -- Past the head: the history that turns soon send again, and what they add to it.
        sum(CASE
            WHEN s.previous_call IS NOT NULL AND NOT s.is_unstable THEN d.exact_short_ttl_depth - d.head_depth ELSE 0
        END) AS resent_history_tokens,
        sum(t.total_tokens - greatest(d.exact_short_ttl_depth, d.head_depth)) AS new_history_tokens
    FROM traffic AS t
    LEFT JOIN depths AS d ON t.call_number = d.call_number
    LEFT JOIN call_states AS s ON t.call_number = s.call_number
    WHERE t.is_judged
    GROUP BY t.workload
)

SELECT
    s.* EXCLUDE (billed_usd, uncached_usd),
    s.billed_usd * x.billed_weight AS billed_usd,
    s.uncached_usd * x.uncached_weight AS uncached_usd,
    n.stride > 1 AS is_sampled,
    x.call_weight, x.token_weight, x.billed_weight,
    n.stratum, n.service, n.route, n.provider, n.model, n.request_model, n.api, n.common_head, n.cache_kind,
    n.minimum_is_known,
    count(*) OVER (PARTITION BY n.stratum) > 1 AS shares_route,
    coalesce(l.fixed_is_long, l.moving_is_long, FALSE) AS fixed_is_long,
    coalesce(l.moving_is_long, l.fixed_is_long, FALSE) AS moving_is_long,
    coalesce(l.asks_long_ttl, FALSE) AS asks_long_ttl
FROM summed AS s
INNER JOIN workload_names AS n ON s.workload = n.workload
INNER JOIN sample_weights AS x ON n.stratum = x.stratum
LEFT JOIN ttls AS l ON s.workload = l.workload
