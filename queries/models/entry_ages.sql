-- Question: What is the shortest lifetime at which each lookup would have found its entry?
-- Row: a lookup. `age_s` is NULL if nothing readable was there; `age_ahead_s` counts writes in flight too.
-- Parameters: service, version, since_us, until_us
-- Kept as: view
WITH events AS (
    -- A write that another call overlaps is two events: its lookup, and the entry becoming readable.
    SELECT
        l.* EXCLUDE (ready_us),
        e.is_use,
        l.is_marked AND coalesce(l.start_us + 1e6 * l.wait_s < l.ready_us + 1000, FALSE) AS overlapped,
        2 * CASE WHEN e.is_use THEN l.start_us ELSE l.ready_us END + CAST(e.is_use AS INTEGER) AS event_order
    FROM lookups AS l
    CROSS JOIN (SELECT unnest([FALSE, TRUE]) AS is_use) AS e
    WHERE e.is_use OR overlapped
),

stamped AS (
    -- One value carries a write's start, its lifetime and its role.
    SELECT *, start_us * 4 + 2 * CAST(is_long AS INTEGER) + CAST(is_head AS INTEGER) AS stamp FROM events
),

history AS (
    SELECT
        * EXCLUDE (event_order, stamp, overlapped),
        last_value(CASE WHEN is_marked AND is_use <> overlapped THEN stamp END IGNORE NULLS) OVER earlier
            AS readable_write,
        last_value(CASE WHEN is_marked AND is_use THEN stamp END IGNORE NULLS) OVER earlier AS latest_write,
        last_value(CASE WHEN renews THEN start_us END IGNORE NULLS) OVER earlier AS renewed_us
    FROM stamped
    WINDOW earlier AS (
        PARTITION BY entry ORDER BY event_order, call_key ROWS BETWEEN UNBOUNDED PRECEDING AND 1 PRECEDING
    )
),

uses AS (
    SELECT
        *,
        start_us - greatest(readable_write // 4, coalesce(renewed_us, 0)) AS pause_us,
        coalesce(renewed_us > readable_write // 4 OR (renews AND wait_s IS NOT NULL), FALSE) AS in_chain
    FROM history
    WHERE is_use
),

-- A hit found by looking back renews the entry without writing it, so the entry lives while no pause since
-- its last write exceeds the lifetime.
chained AS (
    SELECT
        *,
        max(pause_us) OVER (
            PARTITION BY entry, readable_write ORDER BY start_us, call_key
            ROWS BETWEEN UNBOUNDED PRECEDING AND CURRENT ROW
        ) AS longest_pause_us
    FROM uses
    WHERE in_chain
    UNION ALL
    SELECT *, pause_us FROM uses WHERE NOT in_chain
)

SELECT
    layout, call_key, workload, depth, doubt, shared_outside, is_marked, is_head, is_long, in_reach, wait_s,
    CAST(CASE WHEN readable_write IS NOT NULL THEN longest_pause_us / 1e6 END AS FLOAT) AS age_s,
    least(age_s, CAST((start_us - latest_write // 4) / 1e6 AS FLOAT)) AS age_ahead_s,
    coalesce(readable_write, latest_write) & 2 <> 0 AS written_long,
    coalesce(readable_write, latest_write) & 1 <> 0 AS written_as_head
FROM chained
WHERE judged
