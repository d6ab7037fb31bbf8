-- Question: Under each layout, how far would a call write, and how far would it read at each lifetime?
-- Row: a judged call under a layout in which it marks anything. Depths are in tokens.
-- Parameters: service, version, since_us, until_us
WITH sized AS (
    SELECT
        e.*, w.short_life_s AS short_s, w.long_life_s AS long_s,
        CASE WHEN e.in_reach THEN e.depth // w.read_grain * w.read_grain ELSE 0 END AS found,
        CASE WHEN e.written_long THEN long_s ELSE short_s END AS today_s,
        CASE WHEN e.written_as_head THEN long_s ELSE short_s END AS mixed_s
    FROM entry_ages AS e
    INNER JOIN workloads AS w ON e.workload = w.workload
)

-- Here and in `depths`, CASE stands where FILTER would read better: DuckDB runs it five times as fast.
SELECT
    workload, layout, call_key,
    max(CASE WHEN is_marked THEN depth ELSE 0 END) AS write_end,
    max(CASE WHEN is_marked AND is_long THEN depth ELSE 0 END) AS long_write_end,
    max(CASE WHEN is_marked AND is_head THEN depth ELSE 0 END) AS head_write_end,

    max(CASE WHEN age_s <= today_s THEN found ELSE 0 END) AS read_today,
    max(CASE WHEN age_s <= short_s THEN found ELSE 0 END) AS read_short,
    max(CASE WHEN age_s <= mixed_s THEN found ELSE 0 END) AS read_mixed,
    max(CASE WHEN age_s <= long_s THEN found ELSE 0 END) AS read_long,
    -- The same, had each fan-out waited for its first request.
    max(CASE WHEN age_ahead_s <= today_s THEN found ELSE 0 END) AS ahead_today,
    max(CASE WHEN age_ahead_s <= short_s THEN found ELSE 0 END) AS ahead_short,
    max(CASE WHEN age_ahead_s <= mixed_s THEN found ELSE 0 END) AS ahead_mixed,
    max(CASE WHEN age_ahead_s <= long_s THEN found ELSE 0 END) AS ahead_long,

    -- What refresh requests could keep alive, and how long this call's last entry then lies idle.
    max(CASE WHEN age_s IS NOT NULL THEN found ELSE 0 END) AS deepest_entry,
    arg_max(age_s, CASE WHEN in_reach THEN depth END) AS deepest_age_s,
    max(CASE WHEN age_s IS NOT NULL AND is_head AND is_marked THEN found ELSE 0 END) AS head_entry,
    max(CASE WHEN is_head AND is_marked THEN age_s END) AS head_age_s,
    max(CASE WHEN is_marked THEN coalesce(wait_s, 1000000000) END) AS idle_s,

    max(CASE WHEN NOT in_reach AND age_s <= today_s THEN depth ELSE 0 END) AS out_of_reach,
    max(CASE WHEN age_s IS NOT NULL THEN depth ELSE 0 END) AS once_cached,
    coalesce(arg_max(doubt, CASE WHEN age_ahead_s IS NOT NULL AND in_reach THEN depth END), 0) AS read_slack,
    max(CASE WHEN age_s <= today_s AND shared_outside THEN found ELSE 0 END) AS shared_read
FROM sized
GROUP BY workload, layout, call_key
