-- Question: Which compacted rows are linked to the spans found so far?
-- Row: One row of a compacted segment.
SELECT call_key, span_id, parent_span_id, response_id, group_key, filename
FROM _nearby
WHERE span_id IN (SELECT span_id FROM _found UNION ALL SELECT parent_span_id FROM _found)
    OR parent_span_id IN (SELECT span_id FROM _found)
    OR response_id IN (SELECT response_id FROM _found WHERE response_id <> '')
    OR group_key IN (SELECT group_key FROM _found)
