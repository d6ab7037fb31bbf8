-- Question: Under each layout that keeps today's breakpoints, how many tokens would an entry at each position hold?
-- Row: a breakpoint, or a position at which an earlier call had one, if its prefix is long enough to cache.
-- Key: layout, call_number, bytes
-- Kept as: view
WITH long_requests AS (
    -- An automatic cache gives all of a request's entries the one TTL that the request names.
    SELECT DISTINCT p.call_number
    FROM positions AS p
    INNER JOIN traffic AS t ON p.call_number = t.call_number
    WHERE t.is_automatic AND p.has_long_ttl
)

SELECT
    coalesce(l.layout, 0) AS layout,
    p.call_number, p.workload, p.bytes, p.step, p.prefix, p.sent_tokens, p.tolerance, p.until_next_s,
    p.ends_head, p.is_shared_between_services, p.is_breakpoint, p.is_fixed,
    p.has_long_ttl OR r.call_number IS NOT NULL AS has_long_ttl,
    CAST(least(p.tokens, t.max_cached_tokens) AS BIGINT) AS depth,
    CAST(p.tolerance + tokens_to_midway(p.unhashed_bytes, p.sent_tokens, p.bytes) AS BIGINT) AS depth_tolerance
FROM repaired_positions AS p
INNER JOIN traffic AS t ON p.call_number = t.call_number
LEFT JOIN long_requests AS r ON p.call_number = r.call_number
LEFT JOIN layouts AS l ON p.workload = l.workload AND p.repair_set = l.repair_set AND l.fixed_rule = 'as_sent'
WHERE (p.is_breakpoint OR (p.was_marked AND p.age_s IS NOT NULL))
    AND (p.repair_set = 0 OR l.layout IS NOT NULL) AND depth >= t.min_tokens
