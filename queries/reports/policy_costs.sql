-- Question: What would each workload's input have cost under each policy?
-- Row: a workload, a layout and a schedule. Calls beyond the replay are left out of every row alike.
-- Parameters: service, version, since_us, until_us
WITH reads AS (
    SELECT
        s.workload AS workload, s.layout AS layout, s.lifetime, s.waits, s.refreshes,
        o.input_price, o.read_price, o.write_price, o.long_price, o.expected, o.fold, o.billed_usd,
        o.total_tokens + CASE WHEN o.has_head THEN s.added_tokens ELSE 0 END AS sent,
        coalesce(p.write_end, 0) AS written_to,
        coalesce(CASE s.lifetime
            WHEN 'today' THEN p.long_write_end WHEN 'mixed' THEN p.head_write_end WHEN 'long' THEN p.write_end
        END, 0) AS long_to,
        s.life_s + s.refreshes * s.refresh_every_s AS kept_s,
        CASE
            WHEN s.layout = 0 AND NOT s.shortens THEN o.warmed_elsewhere
            WHEN NOT s.shortens AND written_to >= o.warmed_elsewhere - o.margin THEN o.warmed_elsewhere
            ELSE 0
        END AS assured,
        greatest(assured, coalesce(CASE
            WHEN s.refreshes > 0 AND p.deepest_age_s <= kept_s THEN p.deepest_entry
            WHEN s.refreshes > 0 AND p.head_age_s <= kept_s THEN greatest(p.head_entry, p.read_short)
            WHEN s.lifetime = 'today' THEN CASE WHEN s.waits THEN p.ahead_today ELSE p.read_today END
            WHEN s.lifetime = 'short' THEN CASE WHEN s.waits THEN p.ahead_short ELSE p.read_short END
            WHEN s.lifetime = 'mixed' THEN CASE WHEN s.waits THEN p.ahead_mixed ELSE p.read_mixed END
            ELSE CASE WHEN s.waits THEN p.ahead_long ELSE p.read_long END
        END, 0)) AS hoped,
        CASE
            WHEN s.refreshes > 0 AND written_to > 0
                THEN least(s.refreshes, floor(least(p.idle_s, (s.last_us - o.start_us) / 1e6) / s.refresh_every_s))
            ELSE 0
        END AS refreshes_sent,
        coalesce(p.read_slack, 0) AS slack,
        -- A value moves with the words around it, and may then stay in the history, once for every turn.
        CASE WHEN s.stabilised THEN 24 * (o.write_price + o.read_price * (o.message_count // 2)) ELSE 0 END
            AS moving_usd
    FROM outcomes AS o
    INNER JOIN schedules AS s ON o.workload = s.workload
    LEFT JOIN profiles AS p ON s.layout = p.layout AND o.call_key = p.call_key
    -- A model with no price for a read has a bill, but no policy can be priced for it.
    WHERE o.billed_usd IS NOT NULL AND o.read_price IS NOT NULL
),

-- Each token costs the long write, the short write or the plain price by its depth, unless it is read.
priced AS (
    SELECT
        *,
        sent * input_price + written_to * (write_price - input_price) + long_to * (long_price - write_price)
            AS cold_usd,
        hoped * (input_price - read_price) + least(hoped, written_to) * (write_price - input_price)
            + least(hoped, long_to) * (long_price - write_price) AS hoped_usd,
        assured * (input_price - read_price) + least(assured, written_to) * (write_price - input_price)
            + least(assured, long_to) * (long_price - write_price) AS assured_usd,
        CASE WHEN hoped > 0 AND hoped <> expected THEN write_price - read_price ELSE 0 END AS doubted_price
    FROM reads
),

folds AS (
    SELECT
        workload, layout, lifetime, waits, refreshes, fold,
        sum(billed_usd) AS fold_billed,
        sum(cold_usd - assured_usd + refreshes_sent * (written_to * read_price + (sent - written_to) * input_price))
            AS certain_usd,
        sum(hoped_usd - assured_usd) AS hit_usd,
        -- A prefix holds at least a third of its estimate.
        sum(doubted_price * least(slack, hoped * 2 / 3) + moving_usd) AS fold_below,
        sum(doubted_price * slack) AS fold_above,
        sum(hoped) AS fold_reads
    FROM priced
    GROUP BY workload, layout, lifetime, waits, refreshes, fold
),

summed AS (
    SELECT
        f.workload AS workload, layout, lifetime, waits, refreshes,
        sum(certain_usd - r.delivered_share * hit_usd) AS cost,
        sum(r.delivered_share * hit_usd) AS read_saving,
        sum(fold_below) AS below,
        sum(fold_above) AS above,
        -- About 95% of samples lie within this of the whole. Without sampling there is one fold, and no spread.
        2.4 * sum(fold_billed)
            * sqrt(var_pop((certain_usd - r.delivered_share * hit_usd) / greatest(fold_billed, 1e-12)) / 7) AS spread,
        sum(fold_reads) AS tokens_read
    FROM folds AS f
    INNER JOIN reliability AS r ON f.workload = r.workload
    GROUP BY f.workload, layout, lifetime, waits, refreshes
)

SELECT
    c.workload AS workload, c.layout AS layout, c.lifetime AS lifetime, c.waits AS waits, c.refreshes AS refreshes,
    c.cost * w.cost_weight AS cost_usd,
    c.read_saving * w.cost_weight AS read_saving_usd,
    c.below * w.cost_weight AS below_usd,
    c.above * w.cost_weight AS above_usd,
    c.spread * w.cost_weight AS sampling_usd,
    c.tokens_read, s.keeps_lifetime, s.refresh_every_s,
    l.stabilised, l.padded, l.moved, l.base_at, l.head_marker_at, l.deep_at, l.split_at, l.split_at_byte,
    l.moving_flag, l.previous_flag
FROM summed AS c
INNER JOIN workloads AS w ON c.workload = w.workload
INNER JOIN layouts AS l ON c.workload = l.workload AND c.layout = l.layout
INNER JOIN schedules AS s
    ON c.workload = s.workload AND c.layout = s.layout AND c.lifetime = s.lifetime
    AND c.waits = s.waits AND c.refreshes = s.refreshes
ORDER BY workload, layout, lifetime, waits, refreshes
