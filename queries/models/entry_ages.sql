-- Question: What is the shortest lifetime at which each lookup would have found its entry?
-- Row: a lookup. `age_s` is NULL if nothing readable was there; `age_ahead_s` counts writes in flight too.
-- Parameters: service, version, since_us, until_us
-- Kept as: view
WITH events AS (
    -- A stamp packs a write's start with its lifetime and role, so that one max() finds all three.
    SELECT
        l.*,
        e.is_use,
        CASE WHEN e.is_use THEN l.start_us ELSE l.ready_us END AS at_us,
        l.start_us * 4 + 2 * CAST(l.is_long AS INTEGER) + CAST(l.is_head AS INTEGER) AS stamp
    FROM lookups AS l
    CROSS JOIN (SELECT unnest([FALSE, TRUE]) AS is_use) AS e
    WHERE e.is_use OR l.is_marked
),

history AS (
    SELECT
        *,
        max(CASE WHEN NOT is_use THEN stamp END) OVER earlier AS readable_write,
        max(CASE WHEN is_use AND is_marked THEN stamp END) OVER earlier AS latest_write,
        max(CASE WHEN is_use AND renews THEN start_us END) OVER earlier AS looked_up_us,
        min(CASE WHEN is_use AND in_reach THEN start_us END) OVER later AS next_use_us
    FROM events
    WINDOW
        earlier AS (
            PARTITION BY entry ORDER BY at_us, is_use, call_key ROWS BETWEEN UNBOUNDED PRECEDING AND 1 PRECEDING
        ),
        later AS (
            PARTITION BY entry ORDER BY at_us, is_use, call_key ROWS BETWEEN 1 FOLLOWING AND UNBOUNDED FOLLOWING
        )
),

-- A hit found by looking back renews the entry without writing it. It lives while no pause since its last
-- write exceeds the lifetime.
renewed AS (
    SELECT
        *,
        max(start_us - greatest(readable_write // 4, coalesce(looked_up_us, 0))) OVER (
            PARTITION BY entry, readable_write ORDER BY start_us, call_key
            ROWS BETWEEN UNBOUNDED PRECEDING AND CURRENT ROW
        ) AS longest_pause_us
    FROM history
    WHERE is_use
)

SELECT
    layout, call_key, bytes, tokens, slack, shared_outside, is_marked, is_head, is_long, in_reach, next_use_us,
    CASE WHEN readable_write IS NOT NULL THEN longest_pause_us / 1e6 END AS age_s,
    least(coalesce(age_s, (start_us - latest_write // 4) / 1e6), (start_us - latest_write // 4) / 1e6) AS age_ahead_s,
    coalesce(readable_write, latest_write) & 2 <> 0 AS written_long,
    coalesce(readable_write, latest_write) & 1 <> 0 AS written_as_head
FROM renewed
