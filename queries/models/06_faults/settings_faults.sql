-- Question: Which workloads change a setting of the cache key between turns, and from which section on does that tell?
-- Row: such a workload.
-- Key: workload
-- Kept as: view
SELECT
    t.workload,
    CASE
        WHEN bool_or(t.tools_settings <> earlier.tools_settings) THEN 'tools'
        WHEN bool_or(t.system_settings <> earlier.system_settings) THEN 'system'
        ELSE 'messages'
    END AS level
FROM turn_links AS l
INNER JOIN traffic AS t ON l.call_number = t.call_number
INNER JOIN traffic AS earlier ON l.previous_call = earlier.call_number
-- Whether a prompt has images is in the key too, and is nothing that can be pinned.
WHERE l.changes_settings AND t.is_judged AND t.has_images = earlier.has_images
GROUP BY t.workload
HAVING count(*) > 1
