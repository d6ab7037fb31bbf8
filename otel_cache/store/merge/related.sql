-- Question: Which spans might describe the same call as another? Usually few do, and the rest skip the merge.
-- Row: One span.
WITH parents AS (
    SELECT span_id FROM _spans
    WHERE span_id IN (SELECT parent_span_id FROM _spans WHERE parent_span_id IS NOT NULL)
),

moments_of_several_imports AS (
    SELECT start_us FROM _spans WHERE {is_line}
    GROUP BY start_us, source HAVING min({imported_under}) <> max({imported_under})
),

counts_of_several_sources AS (
    SELECT {counts_hash} AS counts FROM _spans
    WHERE {is_timed_span} AND input_tokens IN (
        SELECT input_tokens FROM _spans WHERE {is_timed_span} AND response_id IS NULL AND distance > 0
    )
    GROUP BY 1 HAVING min(distance) < max(CASE WHEN response_id IS NULL THEN distance END)
),

beside_side_records AS (
    SELECT call_key, input_tokens, source FROM _spans
    WHERE {is_counted_call} AND input_tokens IN (SELECT input_tokens FROM _spans WHERE {is_side_record})
        AND ({is_agent} OR coalesce(service, '') IN (
            SELECT coalesce(service, '') FROM _spans WHERE {is_side_record} OR {is_agent}
        ))
),

paired_by_counts AS (
    SELECT call_key FROM beside_side_records
    QUALIFY min(source) OVER (PARTITION BY input_tokens) <> max(source) OVER (PARTITION BY input_tokens)
)

SELECT DISTINCT call_key
FROM _spans
WHERE call_key IN (
        SELECT call_key FROM _spans GROUP BY call_key HAVING count(*) > 1 UNION ALL SELECT call_key FROM paired_by_counts
    )
    OR response_id IN (
        SELECT response_id FROM _spans WHERE response_id <> '' GROUP BY response_id HAVING count(*) > 1
    )
    OR sum_key IN (SELECT sum_key FROM _spans WHERE sum_key IS NOT NULL GROUP BY sum_key HAVING count(*) > 1)
    OR span_id IN (SELECT span_id FROM parents)
    OR parent_span_id IN (SELECT span_id FROM parents)
    OR start_us IN (SELECT start_us FROM moments_of_several_imports)
    OR {counts_hash} IN (SELECT counts FROM counts_of_several_sources)
