-- Question: What is the shortest TTL at which each lookup would have found its entry?
-- Row: a lookup by a judged call. `ttl_needed_s` is NULL if nothing readable was there.
--   `ttl_needed_if_waiting_s` also counts writes that were still in flight, as if the call had waited for them.
-- Key: layout, call_number, bytes
-- Kept as: view
WITH looked_up AS (
    SELECT
        layout, call_number, workload, bytes, entry, start_s, ready_s, until_next_s, depth, depth_tolerance,
        is_judged, is_breakpoint, is_fixed, has_long_ttl, is_in_reach, is_shared_between_services, renews,
        is_breakpoint AND coalesce(start_s + until_next_s < ready_s, FALSE) AS is_overlapped
    FROM lookups
),

-- A write that the next call overlaps is two events: its lookup, and later its entry becoming readable.
events AS (
    SELECT
        l.* EXCLUDE (ready_s, is_overlapped),
        e.is_lookup,
        CASE WHEN e.is_lookup THEN l.start_s ELSE l.ready_s END AS event_s,
        l.is_breakpoint AND (NOT e.is_lookup OR NOT l.is_overlapped) AS makes_readable
    FROM looked_up AS l
    CROSS JOIN (SELECT unnest([FALSE, TRUE]) AS is_lookup) AS e
    WHERE e.is_lookup OR l.is_overlapped
),

history AS (
    SELECT
        * EXCLUDE (event_s, makes_readable),
        last_value(CASE WHEN makes_readable THEN start_s END IGNORE NULLS) OVER earlier AS written_s,
        last_value(CASE WHEN is_breakpoint AND is_lookup THEN start_s END IGNORE NULLS) OVER earlier AS write_begun_s,
        last_value(CASE WHEN renews THEN start_s END IGNORE NULLS) OVER earlier AS renewed_s,
        last_value(CASE WHEN is_breakpoint THEN has_long_ttl END IGNORE NULLS) OVER earlier AS entry_has_long_ttl,
        last_value(CASE WHEN is_breakpoint THEN is_fixed END IGNORE NULLS) OVER earlier AS entry_is_fixed
    FROM events
    WINDOW earlier AS (
        PARTITION BY entry ORDER BY event_s, is_lookup, call_number
        ROWS BETWEEN UNBOUNDED PRECEDING AND 1 PRECEDING
    )
),

pauses AS (
    SELECT
        * EXCLUDE (is_lookup, renews, renewed_s),
        start_s - greatest(written_s, renewed_s) AS pause_s,
        coalesce(renewed_s > written_s OR (renews AND until_next_s IS NOT NULL), FALSE) AS is_among_renewals
    FROM history
    WHERE is_lookup
),

-- A hit found by looking back renews the entry without writing it, so the entry lives while no pause since its
-- last write exceeds the TTL. Few lookups are such hits, and the rest are spared the sort.
longest_pauses AS (
    SELECT
        *,
        max(pause_s) OVER (
            PARTITION BY entry, written_s ORDER BY call_number
            ROWS BETWEEN UNBOUNDED PRECEDING AND CURRENT ROW
        ) AS longest_pause_s
    FROM pauses
    WHERE is_among_renewals
    UNION ALL
    SELECT *, pause_s FROM pauses WHERE NOT is_among_renewals
)

SELECT
    layout, call_number, workload, bytes, until_next_s, depth, depth_tolerance, is_breakpoint, is_fixed, has_long_ttl,
    is_in_reach, is_shared_between_services, entry_has_long_ttl, entry_is_fixed,
    CASE WHEN written_s IS NOT NULL THEN longest_pause_s END AS ttl_needed_s,
    least(ttl_needed_s, start_s - write_begun_s) AS ttl_needed_if_waiting_s
FROM longest_pauses
WHERE is_judged
