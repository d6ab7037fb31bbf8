-- Question: Under each policy, what would a call send, read and write?
-- Row: a call that the replay covers, under a layout and a schedule. Each end is a depth, in tokens.
-- Key: call_number, layout, ttl, waits, refreshes
-- Kept as: view
SELECT
    p.call_number, p.workload, s.layout, s.ttl, s.waits, s.refreshes,
    t.total_tokens + c.added_tokens AS total_tokens,
    c.added_tolerance, c.uncertain_tokens,
    coalesce(u.write_end, 0) AS write_end,
    coalesce(CASE s.ttl
        WHEN 'today' THEN u.long_write_end WHEN 'mixed' THEN u.fixed_write_end WHEN 'long' THEN u.write_end
    END, 0) AS long_end,
    -- What was warmed elsewhere is still read, if the policy keeps its TTL and a breakpoint behind it.
    greatest(p.warmed_elsewhere + least(c.added_tokens, 0), 0) AS warm_end,
    CASE
        WHEN NOT s.shortens_ttl AND (s.layout = 0 OR coalesce(u.write_end, 0) >= warm_end - p.tolerance) THEN warm_end
        ELSE 0
    END AS certain_read_end,
    greatest(certain_read_end, CASE
        WHEN s.refreshes > 0 AND u.deepest_entry_age_s <= s.kept_warm_s THEN u.deepest_entry
        WHEN s.refreshes > 0 AND u.fixed_entry_age_s <= s.kept_warm_s THEN greatest(u.fixed_entry, u.read_short)
        WHEN s.ttl = 'today' THEN CASE WHEN s.waits THEN u.waiting_read_today ELSE u.read_today END
        WHEN s.ttl = 'short' THEN CASE WHEN s.waits THEN u.waiting_read_short ELSE u.read_short END
        WHEN s.ttl = 'mixed' THEN CASE WHEN s.waits THEN u.waiting_read_mixed ELSE u.read_mixed END
        ELSE CASE WHEN s.waits THEN u.waiting_read_long ELSE u.read_long END
    END) AS read_end,
    -- A read that is the same as today's drops out of the saving, and its tolerance with it.
    CASE WHEN read_end NOT IN (0, p.predicted_read) THEN coalesce(u.read_tolerance, 0) ELSE 0 END AS read_tolerance,
    CASE
        WHEN s.refreshes > 0 AND u.write_end > 0
            THEN least(s.refreshes, floor(least(u.idle_s, w.last_s - t.start_s) / s.refresh_every_s))
        ELSE 0
    END AS refreshes_sent
FROM predicted_reads AS p
INNER JOIN traffic AS t ON p.call_number = t.call_number
INNER JOIN workloads AS w ON p.workload = w.workload
INNER JOIN schedules AS s ON p.workload = s.workload
INNER JOIN repaired_calls AS c ON s.repair_set = c.repair_set AND p.call_number = c.call_number
LEFT JOIN cache_uses AS u ON s.layout = u.layout AND p.call_number = u.call_number
