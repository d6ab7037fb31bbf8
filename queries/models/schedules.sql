-- Question: Which lifetimes and timings are worth pricing for each layout?
-- Row: a workload, a layout and a schedule. The first is `today`, with no waiting and no refreshes.
-- Parameters: service, version, since_us, until_us
WITH needs AS (
    -- A gain below this share of the tokens cannot save 2% of the cost, even where reads are nearly free.
    SELECT
        workload, layout,
        0.0002 * sum(write_end) AS trifle,
        sum(greatest(ahead_short - read_short, ahead_long - read_long)) > trifle AS overlaps_calls,
        sum(read_long - read_short) > trifle AS outlives_short,
        sum(deepest_entry - read_long) > trifle AS outlives_long,
        bool_or(long_write_end > 0) AS pays_for_long,
        bool_or(head_write_end > 0 AND write_end > head_write_end) AS has_tail,
        -- The shortest pause that ends an entry: fewer refreshes than bridge it change nothing.
        min(CASE WHEN deepest_entry > read_short THEN deepest_age_s END) AS first_lapse_s,
        min(CASE WHEN deepest_entry > read_long THEN deepest_age_s END) AS first_long_lapse_s
    FROM profiles
    GROUP BY workload, layout
),

options AS (
    SELECT lifetime, waits, refreshes
    FROM (SELECT unnest(['today', 'short', 'mixed', 'long']) AS lifetime) AS l
    CROSS JOIN (SELECT unnest([FALSE, TRUE]) AS waits) AS w
    CROSS JOIN (SELECT unnest([0, 1, 2, 4, 8, 16]) AS refreshes) AS r
    WHERE refreshes = 0 OR (NOT waits AND lifetime IN ('short', 'long'))
)

SELECT
    l.workload AS workload, l.layout AS layout, o.lifetime, o.waits, o.refreshes,
    CASE WHEN o.lifetime = 'long' THEN w.long_life_s ELSE w.short_life_s END AS life_s,
    -- A tenth of the lifetime is left for delays.
    life_s * 9 // 10 AS refresh_every_s,
    o.lifetime = 'today'
        OR (o.lifetime = 'short' AND NOT l.head_long AND NOT l.tail_long)
        OR (o.lifetime = 'long' AND l.head_long AND l.tail_long) AS keeps_lifetime,
    o.lifetime IN ('short', 'mixed') AND coalesce(n.pays_for_long, FALSE) AS shortens,
    w.last_us, l.added_tokens, l.stabilised
FROM layouts AS l
INNER JOIN workloads AS w ON l.workload = w.workload
LEFT JOIN needs AS n ON l.workload = n.workload AND l.layout = n.layout
CROSS JOIN options AS o
WHERE (NOT o.waits OR n.overlaps_calls)
    AND CASE
        WHEN o.lifetime = 'today' THEN TRUE
        WHEN o.refreshes > 0 AND NOT w.takes_markers THEN FALSE
        WHEN o.lifetime = 'short' AND o.refreshes > 0
            THEN (n.outlives_short OR n.outlives_long) AND n.first_lapse_s <= life_s + o.refreshes * refresh_every_s
        WHEN o.lifetime = 'short' THEN n.pays_for_long
        WHEN w.long_life_s = w.short_life_s THEN FALSE
        WHEN o.refreshes > 0 THEN n.outlives_long AND n.first_long_lapse_s <= life_s + o.refreshes * refresh_every_s
        WHEN o.lifetime = 'mixed' THEN n.has_tail AND (n.outlives_short OR n.pays_for_long)
        ELSE n.outlives_short
    END
