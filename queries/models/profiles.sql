-- Question: Under each layout, how far would a call write, and how far would it read at each lifetime?
-- Row: a judged call under a layout in which it marks anything. Depths are in tokens.
-- Parameters: service, version, since_us, until_us
WITH sized AS (
    SELECT
        e.*, t.short_s, t.long_s, t.minimum,
        -- Values that vary move behind the last marker, and stay uncached.
        CASE
            WHEN l.stabilised THEN t.total_tokens / t.total_bytes
                * (t.masked_bytes * l.varying_head_share + t.masked_message_bytes * l.varying_message_share)
            ELSE 0
        END AS moved_out,
        CASE WHEN d.head_end > 0 THEN l.added_tokens ELSE 0 END AS pad,
        least(e.tokens - moved_out + CASE WHEN e.bytes >= d.head_bytes THEN pad ELSE 0 END, t.cap) AS depth,
        -- Whatever the provider cached was long enough, whatever the catalog says.
        depth + 0.5 >= t.minimum
            OR (t.needs_markers AND t.read_tokens + t.written_tokens BETWEEN 1 AND depth + 0.5) AS long_enough,
        CASE WHEN e.in_reach THEN floor((depth + 0.5) / t.grain) * t.grain END AS found,
        CASE WHEN e.written_long THEN t.long_s ELSE t.short_s END AS today_s,
        CASE WHEN e.written_as_head THEN t.long_s ELSE t.short_s END AS mixed_s
    FROM entry_ages AS e
    INNER JOIN traffic AS t ON e.call_key = t.call_key
    INNER JOIN depths AS d ON e.call_key = d.call_key
    INNER JOIN layouts AS l ON t.workload = l.workload AND e.layout = l.layout
    WHERE t.judged
)

SELECT
    layout, call_key,
    max(pad) AS padding,
    coalesce(max(depth) FILTER (WHERE is_marked), 0) AS write_end,
    coalesce(max(depth) FILTER (WHERE is_marked AND is_long), 0) AS long_write_end,
    coalesce(max(depth) FILTER (WHERE is_marked AND is_head), 0) AS head_write_end,

    coalesce(max(found) FILTER (WHERE age_s <= today_s), 0) AS read_today,
    coalesce(max(found) FILTER (WHERE age_s <= short_s), 0) AS read_short,
    coalesce(max(found) FILTER (WHERE age_s <= mixed_s), 0) AS read_mixed,
    coalesce(max(found) FILTER (WHERE age_s <= long_s), 0) AS read_long,
    -- The same, had each fan-out waited for its first request.
    coalesce(max(found) FILTER (WHERE age_ahead_s <= today_s), 0) AS ahead_today,
    coalesce(max(found) FILTER (WHERE age_ahead_s <= short_s), 0) AS ahead_short,
    coalesce(max(found) FILTER (WHERE age_ahead_s <= mixed_s), 0) AS ahead_mixed,
    coalesce(max(found) FILTER (WHERE age_ahead_s <= long_s), 0) AS ahead_long,

    -- What refresh requests could keep alive, and how long this call's last entry then lies idle.
    coalesce(max(found) FILTER (WHERE age_s IS NOT NULL), 0) AS deepest_entry,
    arg_max(age_s, bytes) FILTER (WHERE age_s IS NOT NULL AND in_reach) AS deepest_age_s,
    coalesce(max(found) FILTER (WHERE age_s IS NOT NULL AND is_head AND is_marked), 0) AS head_entry,
    arg_max(age_s, bytes) FILTER (WHERE age_s IS NOT NULL AND is_head AND is_marked) AS head_age_s,
    arg_max(coalesce(next_use_us, 9000000000000000000), bytes) FILTER (WHERE is_marked) AS idle_until_us,

    coalesce(max(depth) FILTER (WHERE NOT in_reach AND age_s <= today_s), 0) AS out_of_reach,
    coalesce(max(depth) FILTER (WHERE age_s IS NOT NULL), 0) AS once_cached,
    coalesce(arg_max(slack, bytes) FILTER (WHERE age_ahead_s IS NOT NULL AND in_reach), 0) AS read_slack,
    coalesce(arg_max(shared_outside, bytes) FILTER (WHERE age_s <= today_s AND in_reach), FALSE) AS read_is_shared
FROM sized
WHERE long_enough
GROUP BY layout, call_key
