-- Question: Under each layout, which entries does a call write, and which could it find by looking back?
-- Row: a breakpoint under a layout, or a position ahead of one at which an entry may lie.
-- Key: layout, call_number, bytes
-- Kept as: view
WITH distances AS (
    SELECT
        layout, call_number, workload, bytes, prefix, sent_tokens, tolerance, until_next_s, depth, depth_tolerance,
        is_breakpoint, is_fixed, has_long_ttl, ends_head, is_shared_between_services, TRUE AS is_as_sent,
        last_value(CASE WHEN is_breakpoint THEN step END IGNORE NULLS) OVER from_the_end - step AS steps_to_breakpoint,
        -- The search goes back from the breakpoint, so it tries the nearest position first.
        lag(is_breakpoint) OVER from_the_end AS is_first_tried
    FROM sent_placements
    WINDOW from_the_end AS (
        PARTITION BY call_number, layout ORDER BY bytes DESC ROWS BETWEEN UNBOUNDED PRECEDING AND CURRENT ROW
    )
    UNION ALL
    -- A proposed breakpoint looks back to where it was a turn ago.
    SELECT
        p.layout, p.call_number, p.workload, p.bytes, p.prefix, p.sent_tokens, p.tolerance, p.until_next_s, p.depth,
        p.depth_tolerance, p.is_breakpoint, p.is_fixed, p.has_long_ttl, p.ends_head, p.is_shared_between_services,
        FALSE, coalesce(d.turn_steps, 0), TRUE
    FROM proposed_placements AS p
    INNER JOIN depths AS d ON p.call_number = d.call_number
),

compared AS (
    SELECT
        p.*, t.start_s, t.ready_s, t.is_judged,
        -- A change is made by one service, so only today's layout shares entries between services.
        short_hash(hash(p.prefix, p.layout, CASE WHEN p.layout > 0 THEN t.service_id ELSE 0 END)) AS entry,
        p.is_breakpoint OR coalesce(p.steps_to_breakpoint < t.look_back_steps, TRUE)
            -- OpenAI's own breakpoint also tries the end of the head.
            OR (t.in_implicit_mode AND p.ends_head) AS is_in_reach,
        p.tolerance + getvariable('framing_tokens') AS count_tolerance,
        p.is_as_sent AND coalesce(t.read_tokens > p.sent_tokens + count_tolerance, FALSE) AS read_went_further,
        coalesce(t.read_tokens >= p.sent_tokens - count_tolerance, FALSE) AS read_came_this_far
    FROM distances AS p
    INNER JOIN traffic AS t ON p.call_number = t.call_number
    WHERE p.steps_to_breakpoint IS NOT NULL
)

SELECT
    layout, call_number, workload, bytes, entry, start_s, ready_s, until_next_s, depth, depth_tolerance,
    is_judged, is_breakpoint, is_fixed, has_long_ttl, is_in_reach, is_shared_between_services,
    -- The search stops at the first entry that it finds, and renews only that one. The reported read shows which.
    is_in_reach AND NOT is_breakpoint AND NOT read_went_further AND (is_first_tried OR read_came_this_far) AS renews
FROM compared
