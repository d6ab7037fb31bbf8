-- Question: Which spans do their ids and their nesting show to be one call?
-- Row: One span. The lowest key spreads along the three kinds of link, twice, to join chains of them.
WITH links AS (
    SELECT span.call_key AS call_key,
        coalesce(beside.inner_key, nested.inner_key, span.call_key) AS innermost_key,
        coalesce(by_service.match_key, span.call_key) AS in_service,
        -- An imported line has a trace to itself, so its other imports take that place.
        coalesce(line.line_key, by_trace.match_key, span.call_key) AS in_trace
    FROM _sent_once AS span
    LEFT JOIN _nesting AS nested ON nested.call_key = span.call_key
    LEFT JOIN _same_moment AS beside ON beside.call_key = coalesce(nested.inner_key, span.call_key)
    LEFT JOIN _same_line AS line ON line.call_key = span.call_key
    LEFT JOIN (SELECT call_key, match_key FROM _same_response WHERE NOT by_trace) AS by_service
        ON by_service.call_key = span.call_key
    LEFT JOIN (SELECT call_key, match_key FROM _same_response WHERE by_trace) AS by_trace
        ON by_trace.call_key = span.call_key
),

across_nest AS (SELECT *, min(in_service) OVER (PARTITION BY innermost_key) AS key_1 FROM links),
across_trace AS (SELECT *, min(key_1) OVER (PARTITION BY in_trace) AS key_2 FROM across_nest),
across_service AS (SELECT *, min(key_2) OVER (PARTITION BY in_service) AS key_3 FROM across_trace),
across_nest_again AS (SELECT *, min(key_3) OVER (PARTITION BY innermost_key) AS key_4 FROM across_service),
across_trace_again AS (SELECT *, min(key_4) OVER (PARTITION BY in_trace) AS key_5 FROM across_nest_again),
across_service_again AS (SELECT *, min(key_5) OVER (PARTITION BY in_service) AS key_6 FROM across_trace_again)

SELECT call_key, min(key_6) OVER (PARTITION BY innermost_key) AS group_key, innermost_key <> call_key AS is_wrapper
FROM across_service_again
