-- Question: What would the prompts be with their tools sorted, and their varying values behind the last breakpoint?
-- Row: a position of a workload whose values or tool order vary.
-- Key: call_number, bytes
WITH unstable AS (
    SELECT
        w.workload,
        -- Constant numbers stay where they are. The samples tell what share of the masked bytes vary.
        avg(CASE WHEN v.in_head THEN CAST(v.varies AS INTEGER) END) AS head_share,
        avg(CASE WHEN NOT v.in_head THEN CAST(v.varies AND w.has_unstable_message AS INTEGER) END) AS message_share,
        w.workload IN (SELECT workload FROM unstable_places WHERE section = 'tools') AS has_unstable_tools
    FROM workloads AS w
    INNER JOIN value_samples AS v ON w.workload = v.workload
    -- A change or two among many calls are deploys, and no fault.
    WHERE w.unstable_calls / w.calls > getvariable('unstable_min_share')
        AND (w.unstable_calls > 1 OR w.calls <= getvariable('lone_change_max_calls'))
        -- The values must vary within the period: the calls after a fix differ from those before it, too.
        AND w.workload IN (SELECT workload FROM unstable_places)
    GROUP BY w.workload
)

SELECT
    p.call_number, p.bytes,
    'values,order' AS replaces,
    0 AS new_hash,
    p.tokens - t.total_tokens / t.total_bytes * (
        CASE WHEN p.section <> 'tools' OR u.has_unstable_tools THEN t.masked_head_bytes * u.head_share ELSE 0 END
        + CASE WHEN p.bytes > d.head_bytes THEN t.masked_message_bytes * u.message_share ELSE 0 END
    ) AS tokens,
    0 AS added_tokens,
    -- A value moves with the words around it.
    getvariable('moved_phrase_tokens') AS uncertain_tokens
FROM positions AS p
INNER JOIN unstable AS u ON p.workload = u.workload
INNER JOIN traffic AS t ON p.call_number = t.call_number
INNER JOIN depths AS d ON p.call_number = d.call_number
