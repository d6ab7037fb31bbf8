-- Question: What would each workload's input have cost under each policy?
-- Row: a workload, a layout and a schedule. `repairs` names the layout's repairs, with spaces between them.
--   A saving may be lower by `below_usd`, higher by `above_usd`, and either by `sampling_usd`.
-- Key: workload, layout, lifetime, waits, refreshes
SELECT
    c.workload, c.layout, c.ttl AS lifetime, c.waits, c.refreshes,
    c.cost_usd, c.read_saving_usd, c.may_be_dearer_usd AS below_usd, c.may_be_cheaper_usd AS above_usd,
    c.sampling_usd, c.read_tokens AS tokens_read,
    s.keeps_ttl AS keeps_lifetime, s.refresh_every_s,
    l.repairs, l.fixed_rule <> 'as_sent' AS moved, nullif(l.moving_rule, 'none') AS moving_rule, l.marks_previous_turn,
    l.steps_back
FROM replayed_costs AS c
INNER JOIN layouts AS l ON c.workload = l.workload AND c.layout = l.layout
INNER JOIN schedules AS s
    ON c.workload = s.workload AND c.layout = s.layout AND c.ttl = s.ttl AND c.waits = s.waits
    AND c.refreshes = s.refreshes
ORDER BY c.workload, c.layout, c.ttl, c.waits, c.refreshes
