-- Question: Under each layout, which entries does a call write, and which could it find by looking back?
-- Row: a marked position of a call under a layout, or one behind a marker where an entry may lie.
-- Parameters: service, version, since_us, until_us
-- Kept as: view
-- A moving rule's flag, times 8, is the flag of the same place in the previous turn.
WITH candidates AS (
    SELECT *
    FROM placements
    WHERE is_marked OR (seen_before AND CASE WHEN is_moved THEN flags & (moving_flag * 8) <> 0 ELSE marked_before END)
),

distances AS (
    SELECT
        *,
        last_value(CASE WHEN is_marked THEN step END IGNORE NULLS) OVER deeper - step AS steps_to_marker,
        lag(is_marked) OVER deeper AS follows_marker
    FROM candidates
    WHERE NOT is_moved
    WINDOW deeper AS (
        PARTITION BY call_key, layout_number ORDER BY bytes DESC ROWS BETWEEN UNBOUNDED PRECEDING AND CURRENT ROW
    )
    UNION ALL
    -- A proposed marker looks back to where it was a turn ago.
    SELECT *, coalesce(turn_steps, 0), TRUE FROM candidates WHERE is_moved
)

SELECT
    layout_number AS layout, call_key, workload, judged, entry, start_us, ready_us, wait_s, depth, doubt,
    shared_outside, is_marked, is_head, goes_long AS is_long,
    -- OpenAI's own breakpoint also tries the end of the opening instructions.
    is_marked OR steps_to_marker < reach OR (marks_itself AND ends_head) AS in_reach,
    -- The search stops at the first entry it finds, and renews only that one. The call's read shows which.
    in_reach AND NOT is_marked AND NOT read_past AND (follows_marker OR read_this_far) AS renews
FROM distances
WHERE steps_to_marker IS NOT NULL
