-- Question: Of which terms is each prefix's name the sum? A repair replaces some of them.
-- Row: a kept position. The sections have terms of their own only on routes whose text or tools vary. Elsewhere
--   `history_term` stands for all three, so that calls of both encodings keep the same names.
-- Key: call_number, bytes
-- Kept as: view
WITH separated AS (
    SELECT DISTINCT t.stratum
    FROM traffic AS t
    WHERE t.call_number IN (SELECT call_number FROM text_faults UNION ALL SELECT call_number FROM tool_faults)
)

SELECT
    p.call_number, p.bytes, p.is_breakpoint, p.is_last_block,
    t.model_id AS model_term,
    t.scope_id AS scope_term,
    p.settings_hash AS settings_term,
    p.order_hash AS order_term,
    s.stratum IS NOT NULL AND t.has_sections AND NOT p.is_held_history AS is_separated,
    is_separated AND (p.in_tools OR NOT (p.in_head AND t.is_system_first)) AS holds_tools,
    is_separated AND (t.is_system_first OR NOT p.in_tools) AS holds_system,
    CASE WHEN NOT holds_tools THEN 0 WHEN p.in_tools THEN p.section_hash + p.section_values_hash
        ELSE t.tools_hash + t.tools_values_hash END AS tools_term,
    CASE WHEN NOT holds_system THEN 0 WHEN p.in_head AND NOT p.in_tools THEN p.section_hash
        ELSE t.system_hash END AS system_term,
    CASE WHEN NOT is_separated THEN p.content_hash WHEN p.in_head THEN 0 ELSE p.section_hash END AS history_term,
    CASE
        WHEN NOT is_separated THEN p.values_hash
        WHEN NOT p.in_head THEN t.system_values_hash + p.section_values_hash
        WHEN NOT p.in_tools THEN p.section_values_hash
        WHEN holds_system THEN t.system_values_hash
        ELSE 0
    END AS values_term
FROM kept_positions AS p
INNER JOIN traffic AS t ON p.call_number = t.call_number
LEFT JOIN separated AS s ON t.stratum = s.stratum
