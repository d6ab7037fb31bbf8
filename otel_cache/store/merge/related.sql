-- Question: Which spans might describe the same call as another? Usually few do, and the rest skip the merge.
-- Row: One span.
WITH parents AS (
    SELECT span_id FROM _spans
    WHERE span_id IN (SELECT parent_span_id FROM _spans WHERE parent_span_id IS NOT NULL)
)

SELECT DISTINCT call_key
FROM _spans
WHERE call_key IN (SELECT call_key FROM _spans GROUP BY call_key HAVING count(*) > 1)
    OR response_id IN (
        SELECT response_id FROM _spans WHERE response_id <> '' GROUP BY response_id HAVING count(*) > 1
    )
    OR span_id IN (SELECT span_id FROM parents)
    OR parent_span_id IN (SELECT span_id FROM parents)
