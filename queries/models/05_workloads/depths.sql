-- Question: How deep does each call repeat earlier ones, exactly and nearly?
-- Row: a call with hashes. A depth is in tokens, and "recent" is within the call's own TTL.
-- Key: call_number
WITH ttls AS (
    SELECT
        t.call_number,
        CASE WHEN b.has_long_ttl THEN t.long_ttl_s ELSE t.short_ttl_s END AS ttl_s,
        t.short_ttl_s,
        b.call_number IS NOT NULL AS has_breakpoints
    FROM traffic AS t
    LEFT JOIN (
        SELECT call_number, bool_or(has_long_ttl) AS has_long_ttl
        FROM positions
        WHERE is_breakpoint
        GROUP BY call_number
    ) AS b ON t.call_number = b.call_number
)

-- Here and in other packs, CASE stands where FILTER would read better: DuckDB runs it five times as fast.
SELECT
    p.call_number,
    max(c.ttl_s) AS ttl_s,
    -- The time since the longest prefix that it repeats was last sent.
    to_the_millisecond(arg_max(p.age_s, CASE WHEN p.age_s IS NOT NULL THEN p.bytes END)) AS gap_s,

    max(CASE WHEN p.age_s IS NOT NULL THEN p.tokens ELSE 0 END) AS exact_depth,
    -- The prompt parts from the earlier ones somewhere before this depth.
    min(CASE WHEN p.age_s IS NULL THEN p.tokens + p.tolerance END) AS first_new_depth,
    max(CASE WHEN p.age_s <= c.short_ttl_s THEN p.tokens ELSE 0 END) AS exact_short_ttl_depth,
    max(CASE WHEN p.masked_age_s IS NOT NULL THEN p.tokens ELSE 0 END) AS masked_depth,
    coalesce(arg_max(p.tolerance, CASE WHEN p.masked_age_s IS NOT NULL THEN p.bytes END), 0) AS masked_tolerance,
    max(CASE WHEN p.similar_call IS NOT NULL THEN p.tokens ELSE 0 END) AS similar_depth,
    arg_max(p.similar_call, CASE WHEN p.similar_call IS NOT NULL THEN p.bytes END) AS most_similar_call,

    max(CASE WHEN p.age_s IS NOT NULL THEN p.bytes ELSE 0 END) AS exact_bytes,
    max(CASE WHEN p.sorted_age_s IS NOT NULL THEN p.bytes ELSE 0 END) AS sorted_bytes,
    max(CASE WHEN p.masked_age_s IS NOT NULL THEN p.bytes ELSE 0 END) AS masked_bytes,
    max(CASE WHEN p.age_s <= c.ttl_s THEN p.bytes ELSE 0 END) AS recent_exact_bytes,
    max(CASE WHEN p.sorted_age_s <= c.ttl_s THEN p.bytes ELSE 0 END) AS recent_sorted_bytes,
    max(CASE WHEN p.masked_age_s <= c.ttl_s THEN p.bytes ELSE 0 END) AS recent_masked_bytes,
    -- What it has in common with any other call, earlier or later, apart from values.
    max(CASE WHEN coalesce(p.masked_age_s, p.masked_until_next_s) IS NOT NULL THEN p.bytes ELSE 0 END)
        AS common_masked_bytes,

    -- The last exact repeat at which an entry could end: a breakpoint, or the head's end where there is none.
    max(CASE
        WHEN p.age_s IS NOT NULL AND (p.is_breakpoint OR (p.ends_head AND NOT c.has_breakpoints)) THEN p.tokens ELSE 0
    END) AS entry_depth,
    max(CASE
        WHEN p.age_s <= c.ttl_s AND (p.is_breakpoint OR (p.ends_head AND NOT c.has_breakpoints)) THEN p.tokens ELSE 0
    END) AS recent_entry_depth,

    max(CASE WHEN p.ends_head THEN p.tokens ELSE 0 END) AS head_depth,
    max(CASE WHEN p.ends_head THEN p.bytes ELSE 0 END) AS head_bytes,
    max(CASE WHEN p.ends_head THEN p.tolerance ELSE 0 END) AS head_tolerance,
    max(CASE WHEN p.was_last_block THEN p.tokens END) AS previous_turn_depth,
    max(p.step) - max(CASE WHEN p.was_last_block THEN p.step END) AS turn_steps,
    max(CASE WHEN p.is_breakpoint THEN p.tokens END) AS breakpoint_depth,
    max(CASE WHEN p.is_breakpoint THEN p.bytes END) AS breakpoint_bytes,
    max(CASE WHEN p.is_breakpoint THEN p.tolerance END) AS breakpoint_tolerance
FROM positions AS p
INNER JOIN ttls AS c ON p.call_number = c.call_number
GROUP BY p.call_number
