-- Question: In which workloads do values that keep changing make dear calls miss, however few those are?
-- Row: such a workload. A value that many conversations in a row share came with a deploy, and does not count.
-- Key: workload
-- Only if: SELECT 1 FROM unstable_places LIMIT 1
-- Otherwise: SELECT workload FROM unstable_places
WITH sent AS (
    SELECT
        t.workload, p.call_number, p.content_hash, t.weighted_cost, s.is_unstable, s.previous_call,
        CASE WHEN p.ends_tools THEN t.tools_values_hash + p.order_hash ELSE p.added_values_hash END
            + CASE WHEN p.ends_head THEN t.system_order_hash ELSE 0 END AS variant,
        variant <> lag(variant) OVER (PARTITION BY t.workload, p.content_hash ORDER BY p.call_number) AS is_switch
    FROM kept_positions AS p
    INNER JOIN traffic AS t ON p.call_number = t.call_number
    INNER JOIN call_states AS s ON p.call_number = s.call_number
    WHERE t.workload IN (SELECT workload FROM unstable_places)
        AND CASE WHEN p.in_tools THEN p.ends_tools ELSE p.added_values_hash <> 0 OR (p.ends_head AND t.is_shuffled) END
),

missed AS (
    SELECT DISTINCT workload, call_number, weighted_cost
    FROM sent
    WINDOW same_value AS (PARTITION BY workload, content_hash, variant)
    QUALIFY is_unstable AND is_switch AND count(CASE WHEN is_switch THEN 1 END) OVER same_value
        >= getvariable('switches_min_share') * count(CASE WHEN previous_call IS NULL THEN 1 END) OVER same_value
)

SELECT m.workload
FROM missed AS m
INNER JOIN workloads AS w ON m.workload = w.workload
GROUP BY m.workload, w.cost
HAVING count(*) > getvariable('deploy_max_switches') AND is_dear(sum(m.weighted_cost), w.cost)
