-- Question: What would the prompts be with their head padded to the least that the model caches?
-- Row: a position from the head's end on, in a workload with a head that is too short.
-- Key: call_number, bytes
SELECT
    p.call_number, p.bytes,
    '' AS replaces,
    0 AS new_hash,
    p.tokens + w.pad_tokens AS tokens,
    w.pad_tokens AS added_tokens,
    w.pad_tokens * getvariable('padding_tolerance_share') AS added_tolerance,
    0 AS uncertain_tokens
FROM positions AS p
INNER JOIN workloads AS w ON p.workload = w.workload
INNER JOIN depths AS d ON p.call_number = d.call_number
WHERE w.has_short_head AND w.minimum_is_known AND d.head_bytes BETWEEN 1 AND p.bytes
