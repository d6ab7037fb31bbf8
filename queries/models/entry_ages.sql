-- Question: What is the shortest lifetime at which each lookup would have found its entry?
-- Row: a lookup. `age_s` is NULL if nothing readable was there; `age_ahead_s` counts writes in flight too.
-- Parameters: service, version, since_us, until_us
-- Kept as: view
WITH events AS (
    -- A write is two events: the lookup as the call starts, and the entry becoming readable.
    SELECT
        l.*,
        e.is_use,
        2 * CASE WHEN e.is_use THEN l.start_us ELSE l.ready_us END + CAST(e.is_use AS INTEGER) AS event_order,
        -- One value carries a write's start, its lifetime and its role.
        l.start_us * 4 + 2 * CAST(l.is_long AS INTEGER) + CAST(l.is_head AS INTEGER) AS stamp
    FROM lookups AS l
    CROSS JOIN (SELECT unnest([FALSE, TRUE]) AS is_use) AS e
    WHERE e.is_use OR l.is_marked
),

history AS (
    SELECT
        * EXCLUDE (ready_us, event_order, stamp),
        last_value(CASE WHEN NOT is_use THEN stamp END IGNORE NULLS) OVER earlier AS readable_write,
        last_value(CASE WHEN is_use AND is_marked THEN stamp END IGNORE NULLS) OVER earlier AS latest_write,
        last_value(CASE WHEN renews THEN start_us END IGNORE NULLS) OVER earlier AS renewed_us,
        first_value(CASE WHEN is_use AND in_reach THEN start_us END IGNORE NULLS) OVER later AS next_use_us
    FROM events
    WINDOW
        earlier AS (
            PARTITION BY entry ORDER BY event_order, call_key ROWS BETWEEN UNBOUNDED PRECEDING AND 1 PRECEDING
        ),
        later AS (
            PARTITION BY entry ORDER BY event_order, call_key ROWS BETWEEN 1 FOLLOWING AND UNBOUNDED FOLLOWING
        )
),

uses AS (
    SELECT
        *,
        start_us - greatest(readable_write // 4, coalesce(renewed_us, 0)) AS pause_us,
        coalesce(renewed_us > readable_write // 4 OR (renews AND next_use_us IS NOT NULL), FALSE) AS in_chain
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
    layout, call_key, bytes, tokens, slack, shared_outside, is_marked, is_head, is_long, in_reach, next_use_us,
    CASE WHEN readable_write IS NOT NULL THEN longest_pause_us / 1e6 END AS age_s,
    least(age_s, (start_us - latest_write // 4) / 1e6) AS age_ahead_s,
    coalesce(readable_write, latest_write) & 2 <> 0 AS written_long,
    coalesce(readable_write, latest_write) & 1 <> 0 AS written_as_head
FROM chained
