-- Question: What would each workload's input have cost under each policy, and how far may that be off?
-- Row: a workload, a layout and a schedule. Calls beyond the replay are left out of every row alike.
-- Key: workload, layout, ttl, waits, refreshes
-- Kept as: view
WITH priced AS (
    SELECT
        u.workload, u.layout, u.ttl, u.waits, u.refreshes, u.read_end, t.fold, t.billed_usd,
        prompt_cost(
            u.total_tokens, u.certain_read_end, u.long_end, u.write_end,
            t.input_price, t.read_price, t.long_write_price, t.write_price
        ) AS usd_if_missed,
        usd_if_missed - prompt_cost(
            u.total_tokens, u.read_end, u.long_end, u.write_end,
            t.input_price, t.read_price, t.long_write_price, t.write_price
        ) AS hit_saving_usd,
        -- A refresh request sends the prompt again, and reads all that the call wrote.
        u.refreshes_sent * prompt_cost(
            u.total_tokens, u.write_end, 0, u.write_end, t.input_price, t.read_price, t.long_write_price, t.write_price
        ) AS refreshes_usd,
        -- The read may be longer or shorter by its tolerance, but no shorter than the thinnest text would make it.
        -- What a repair may add to a turn, or take from it, is written once and read once for each earlier turn.
        u.uncertain_tokens * (t.write_price + t.read_price * (t.message_count // 2)) AS uncertain_usd,
        u.read_tolerance * (t.write_price - t.read_price) + uncertain_usd AS may_be_cheaper_usd,
        least(u.read_tolerance, u.read_end * (1 - 1 / getvariable('max_density_ratio')))
            * (t.write_price - t.read_price)
            + u.added_tolerance * CASE WHEN u.read_end > 0 THEN t.read_price ELSE t.write_price END
            + uncertain_usd AS may_be_dearer_usd
    FROM policy_uses AS u
    INNER JOIN traffic AS t ON u.call_number = t.call_number
    -- A model with no price for a read has a bill, but no policy can be priced for it.
    WHERE t.billed_usd IS NOT NULL AND t.read_price IS NOT NULL
),

folds AS (
    SELECT
        p.workload, p.layout, p.ttl, p.waits, p.refreshes,
        -- Predicted reads arrive as often as they do today.
        coalesce(a.delivered_share, 1) * sum(p.hit_saving_usd) AS read_saving_usd,
        sum(p.usd_if_missed + p.refreshes_usd) - read_saving_usd AS cost_usd,
        sum(p.billed_usd) AS billed_usd,
        sum(p.may_be_dearer_usd) AS may_be_dearer_usd,
        sum(p.may_be_cheaper_usd) AS may_be_cheaper_usd,
        sum(p.read_end) AS read_tokens
    FROM priced AS p
    INNER JOIN replay_accuracy AS a ON p.workload = a.workload
    GROUP BY p.workload, p.layout, p.ttl, p.waits, p.refreshes, p.fold, a.delivered_share
)

SELECT
    f.workload, f.layout, f.ttl, f.waits, f.refreshes,
    w.billed_weight * sum(f.cost_usd) AS cost_usd,
    w.billed_weight * sum(f.read_saving_usd) AS read_saving_usd,
    w.billed_weight * sum(f.may_be_dearer_usd) AS may_be_dearer_usd,
    w.billed_weight * sum(f.may_be_cheaper_usd) AS may_be_cheaper_usd,
    -- Without sampling there is one fold, and no spread.
    w.billed_weight * sum(f.billed_usd) * getvariable('sample_standard_errors')
        * sqrt(coalesce(var_pop(f.cost_usd / nullif(f.billed_usd, 0)), 0) / (getvariable('sample_folds') - 1))
        AS sampling_usd,
    sum(f.read_tokens) AS read_tokens
FROM folds AS f
INNER JOIN workloads AS w ON f.workload = w.workload
GROUP BY f.workload, f.layout, f.ttl, f.waits, f.refreshes, w.billed_weight
