-- Question: Which lifetimes and timings are worth pricing for each layout?
-- Row: a workload, a layout and a schedule. The first is `today`, with no waiting and no refreshes.
-- Parameters: service, version, since_us, until_us
WITH needs AS (
    SELECT
        t.workload AS workload, p.layout AS layout,
        bool_or(p.ahead_short > p.read_short OR p.ahead_long > p.read_long) AS overlaps_calls,
        bool_or(p.read_long > p.read_short) AS outlives_short,
        bool_or(p.long_write_end > 0) AS pays_for_long,
        bool_or(p.head_write_end > 0 AND p.write_end > p.head_write_end) AS has_tail,
        bool_or(p.deepest_entry > p.read_long) AS outlives_long
    FROM profiles AS p
    INNER JOIN traffic AS t ON p.call_key = t.call_key
    GROUP BY t.workload, p.layout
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
    w.last_us
FROM layouts AS l
INNER JOIN workloads AS w ON l.workload = w.workload
LEFT JOIN needs AS n ON l.workload = n.workload AND l.layout = n.layout
CROSS JOIN options AS o
WHERE (NOT o.waits OR n.overlaps_calls)
    AND CASE
        WHEN o.lifetime = 'today' THEN TRUE
        WHEN o.refreshes > 0 AND NOT w.takes_markers THEN FALSE
        WHEN o.lifetime = 'short' AND o.refreshes > 0 THEN n.outlives_short OR n.outlives_long
        WHEN o.lifetime = 'short' THEN n.pays_for_long
        WHEN w.long_life_s = w.short_life_s THEN FALSE
        WHEN o.refreshes > 0 THEN n.outlives_long
        WHEN o.lifetime = 'mixed' THEN n.has_tail AND (n.outlives_short OR n.pays_for_long)
        ELSE n.outlives_short
    END
