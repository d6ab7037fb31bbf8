-- Question: Which spans wrap a span of another trace, as a framework's do when it loses the trace's context?
-- Row: One wrapping span, with the span beneath it.
--
-- They share no id. The outer one has no response id, reports the same counts, and lasts from before the inner
-- one until after it. Where several such calls overlap in time, a burst, they pair up in order.
WITH wrapped AS (
    SELECT nested.inner_key AS call_key, max(span.distance) AS wrapped_up_to
    FROM _nesting AS nested
    INNER JOIN _sent_once AS span ON span.call_key = nested.call_key
    GROUP BY nested.inner_key
),

timed AS (
    SELECT span.call_key AS call_key, response_id, distance, start_us, start_us + duration_us AS end_us,
        {counts_hash} AS counts,
        coalesce(wrapped.wrapped_up_to, distance) AS outermost_distance
    FROM _sent_once AS span
    LEFT JOIN wrapped ON wrapped.call_key = span.call_key
    WHERE {is_timed_span} AND span.call_key NOT IN (SELECT call_key FROM _nesting)
),

{bursts},

with_sides AS (
    SELECT *,
        min(distance) OVER (PARTITION BY counts, burst) AS inner_distance,
        max(CASE WHEN response_id IS NULL THEN distance END) OVER (PARTITION BY counts, burst) AS outer_distance
    FROM in_bursts
),

with_cover AS (
    SELECT *,
        coalesce(response_id IS NULL AND distance = outer_distance, false) AS is_outer,
        max(CASE WHEN response_id IS NULL AND distance = outer_distance THEN end_us END) OVER (
            PARTITION BY counts, burst ORDER BY start_us, distance DESC, call_key
            ROWS BETWEEN UNBOUNDED PRECEDING AND CURRENT ROW
        ) AS covered_until_us
    FROM with_sides
    WHERE inner_distance < outer_distance
),

paired AS (
    SELECT call_key, counts, burst, is_outer,
        row_number() OVER (PARTITION BY counts, burst, is_outer ORDER BY start_us, call_key) AS pair_number
    FROM with_cover
    WHERE is_outer
        OR (distance = inner_distance AND outermost_distance < outer_distance AND end_us <= covered_until_us)
)

SELECT above.call_key AS call_key, below.call_key AS inner_key
FROM paired AS above
INNER JOIN paired AS below
    ON below.counts = above.counts AND below.burst = above.burst AND below.pair_number = above.pair_number
WHERE above.is_outer AND NOT below.is_outer
