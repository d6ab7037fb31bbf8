-- Question: Which combinations of repairs are replayed for each workload?
-- Row: a workload and a set of the repairs that have rows for it. Set 0 is the prompts as they were sent.
-- Key: workload, repair_set
WITH applicable AS (
    SELECT DISTINCT t.workload, r.repair
    FROM repairs AS r
    INNER JOIN traffic AS t ON r.call_number = t.call_number
)

SELECT w.workload, s.repair_set, s.repairs
FROM workloads AS w
CROSS JOIN repair_sets AS s
LEFT JOIN applicable AS a ON w.workload = a.workload AND s.repair = a.repair
WHERE w.replayable_calls > 0
GROUP BY w.workload, s.repair_set, s.repairs
HAVING count(a.repair) = count(s.repair)
