-- Question: Where is the system text of a workload that has sent it in several orders?
-- Row: such a workload. `item` and `block` are NULL if the text has several, since any of them may be the one.
-- Key: workload
-- Kept as: view
SELECT
    t.workload,
    max(p.section) AS section,
    CASE WHEN min(p.item) = max(p.item) THEN min(p.item) END AS item,
    CASE WHEN min(p.item) = max(p.item) AND min(p.block) = max(p.block) THEN min(p.block) END AS block,
    -- The calls after a fix keep to one order.
    min(t.system_order_hash) <> max(t.system_order_hash) AS still_varies
FROM kept_positions AS p
INNER JOIN traffic AS t ON p.call_number = t.call_number
WHERE t.is_selected AND t.is_shuffled AND p.in_head AND NOT p.in_tools
GROUP BY t.workload
