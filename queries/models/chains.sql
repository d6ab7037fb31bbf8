-- Question: Which workloads are worth replaying with their prefix stabilised, as well as as it is?
-- Row: a workload and a version of its prompts.
-- Parameters: service, version, since_us, until_us
-- Kept as: view
SELECT workload, FALSE AS stabilised FROM workloads WHERE replayed_calls > 0
UNION ALL
SELECT workload, TRUE
FROM workloads
-- One change among many calls is a deploy, and no fault.
WHERE replayed_calls > 0 AND unstable_calls > 0.005 * calls AND (unstable_calls > 1 OR calls <= 4)
    -- Nor is a difference from calls before the period, which a fix leaves behind it.
    AND workload IN (SELECT workload FROM unstable_places)
