-- Question: Which compacted rows are linked to the spans found so far?
-- Row: One row of a compacted segment.
WITH new_counts AS (
    SELECT {counts_hash} AS counts, min(start_us) AS first_us, max(start_us + duration_us) AS last_us,
        min(distance) AS inner_distance, max(CASE WHEN response_id IS NULL THEN distance END) AS outer_distance
    FROM _spans
    WHERE {is_timed_span}
    GROUP BY 1
),

new_calls AS (
    SELECT input_tokens AS tokens, source AS new_source, coalesce(service, '') AS new_service,
        {is_side_record} AS is_side_record, {is_agent} AS is_agent, min(start_us) - {side_record_lag_us} AS first_us,
        max(start_us + coalesce(duration_us, 0)) + {side_record_lag_us} AS last_us
    FROM _spans
    WHERE {is_counted_call}
    GROUP BY 1, 2, 3, 4, 5
),

-- As EXISTS inside the ORs below, these would hold every nearby row in memory.
alike AS (
    SELECT call_key
    FROM _nearby
    SEMI JOIN new_counts AS arrived
        ON arrived.counts = {counts_hash}
        AND start_us <= arrived.last_us AND start_us + duration_us >= arrived.first_us
        AND (distance < arrived.outer_distance OR (response_id IS NULL AND distance > arrived.inner_distance))
    WHERE {is_timed_span}
    UNION ALL
    SELECT call_key
    FROM _nearby
    SEMI JOIN new_calls AS arrived
        ON arrived.tokens = input_tokens AND arrived.new_source <> source
        AND (arrived.is_side_record OR {is_side_record})
        AND (arrived.new_service = coalesce(service, '') OR arrived.is_agent OR {is_agent})
        AND start_us <= arrived.last_us AND start_us + coalesce(duration_us, 0) >= arrived.first_us
)

SELECT call_key, span_id, parent_span_id, response_id, group_key, filename
FROM _nearby
WHERE span_id IN (SELECT span_id FROM _found UNION ALL SELECT parent_span_id FROM _found)
    OR parent_span_id IN (SELECT span_id FROM _found)
    OR response_id IN (SELECT response_id FROM _found WHERE response_id <> '')
    OR sum_key IN (SELECT sum_key FROM _spans WHERE sum_key IS NOT NULL)
    OR group_key IN (SELECT group_key FROM _found)
    OR ({is_line} AND start_us IN (SELECT start_us FROM _spans WHERE {is_line}))
    OR call_key IN (SELECT call_key FROM alike)
