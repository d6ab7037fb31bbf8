-- Question: What if every turn kept the settings with which its conversation began?
-- Row: a position of a workload that changes them between turns.
-- Key: call_number, bytes
-- Only if: SELECT 1 FROM turn_links WHERE changes_settings LIMIT 1
-- Otherwise: SELECT * FROM no_changes
SELECT
    p.call_number, p.bytes,
    'settings' AS replaces,
    section_settings(p.section, opener.tools_settings, opener.system_settings, opener.message_settings) AS new_hash,
    p.tokens,
    0 AS added_tokens,
    0 AS added_tolerance,
    0 AS uncertain_tokens
FROM positions AS p
INNER JOIN conversations AS c ON p.call_number = c.call_number
INNER JOIN traffic AS opener ON c.first_call = opener.call_number
WHERE p.workload IN (SELECT workload FROM settings_faults)
