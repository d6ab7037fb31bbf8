-- Question: Where could each workload put breakpoints that stay in place? This only shortlists; the replay prices.
-- Row: a workload, a set of repairs and the best place for one role:
--   head     the end of a block of the head
--   base     an earlier one that more calls share, as tools that stay warm while a tenant's system prompt goes cold
--   example  the end of a block behind the head that conversations share
--   split    inside a block, where its shared text ends
-- Key: workload, repair_set, role
WITH valued AS (
    SELECT
        p.workload, p.repair_set, p.section, p.item, p.block, p.inner_byte, p.tokens, p.in_opening,
        t.call_weight, t.weighted_cost, t.write_price - t.read_price AS miss_price,
        p.bytes <= d.head_bytes AS in_head,
        coalesce(p.age_s <= t.long_ttl_s, FALSE) AS is_warm,
        -- Behind the head, a breakpoint earns only what the head's does not.
        CASE WHEN in_head THEN p.tokens ELSE p.tokens - c.head_depth END
            * (t.input_price - CASE WHEN is_warm THEN t.read_price ELSE t.write_price END) AS gain_usd
    FROM repaired_positions AS p
    INNER JOIN repaired_calls AS c ON p.repair_set = c.repair_set AND p.call_number = c.call_number
    INNER JOIN traffic AS t ON p.call_number = t.call_number
    INNER JOIN depths AS d ON p.call_number = d.call_number
    INNER JOIN call_states AS s ON p.call_number = s.call_number
    LEFT JOIN unmarkable_kinds AS u
        ON p.workload = u.workload AND u.block_kind = CASE WHEN p.section = 'tools' THEN 'tool' ELSE p.block_kind END
    LEFT JOIN growing_calls AS g
        ON p.call_number = g.call_number AND p.section = g.section AND p.item = g.item AND p.block = g.block
    WHERE t.is_judged AND t.takes_breakpoints AND NOT p.is_held_history
        -- The shared text of a block that grows ends somewhere else each time.
        AND g.workload IS NULL
        -- Where tools take no breakpoint, a short system block can be added behind the last one to take it.
        AND (u.block_kind IS NULL OR (p.section = 'tools' AND p.bytes = t.tools_bytes))
        AND (p.inner_byte = 0 OR p.bytes = c.shared_bytes)
        -- A later turn reads its history by a breakpoint that moves.
        AND (p.bytes <= d.head_bytes OR s.previous_call IS NULL)
),

places AS (
    SELECT
        workload, repair_set, section, item, block, in_head,
        CASE WHEN inner_byte > 0 THEN 'split' WHEN in_head THEN 'head' ELSE 'example' END AS role,
        sum(call_weight * gain_usd) AS total_gain_usd,
        avg(tokens) AS mean_tokens,
        sum(CASE WHEN is_warm THEN call_weight ELSE 0 END) AS warm_calls,
        avg(tokens * miss_price) AS miss_usd,
        sum(weighted_cost) AS cost,
        nullif(min(CASE WHEN is_warm THEN inner_byte END), 0) AS split_byte,
        -- Past the first message, a block is the same from call to call only if nearly all of them find it warm.
        bool_or(in_opening) OR sum(CASE WHEN is_warm THEN call_weight * tokens ELSE 0 END)
            >= sum(call_weight * tokens) * getvariable('example_min_warm_share') AS stays_in_place
    FROM valued
    GROUP BY workload, repair_set, section, item, block, in_head, role
),

best AS (
    SELECT workload, repair_set, role, section, item, block, split_byte, warm_calls
    FROM places
    -- The head is a candidate even at a loss, since a longer TTL or a wait may turn that round.
    WHERE CASE WHEN role = 'head' THEN total_gain_usd IS NOT NULL ELSE total_gain_usd > 0 AND stays_in_place END
    QUALIFY row_number() OVER (
        PARTITION BY workload, repair_set, role ORDER BY total_gain_usd DESC, mean_tokens, section, item, block
    ) = 1
),

bases AS (
    SELECT p.workload, p.repair_set, p.section, p.item, p.block
    FROM places AS p
    INNER JOIN best AS h ON p.workload = h.workload AND p.repair_set = h.repair_set AND p.role = h.role
    -- The first call after a change of system prompt finds only the tools warm, so one call more proves nothing.
    WHERE p.role = 'head' AND (
        p.warm_calls > h.warm_calls * (1 + getvariable('base_min_extra_share')) + 1
        OR (p.warm_calls > h.warm_calls + getvariable('deploy_max_switches')
            AND is_dear((p.warm_calls - h.warm_calls) * p.miss_usd, p.cost))
    )
    QUALIFY row_number() OVER (
        PARTITION BY p.workload, p.repair_set
        ORDER BY (p.warm_calls - h.warm_calls) * p.mean_tokens DESC, p.section, p.item, p.block
    ) = 1
)

SELECT workload, repair_set, role, section, item, block, split_byte FROM best
UNION ALL
SELECT workload, repair_set, 'base', section, item, block, NULL FROM bases
