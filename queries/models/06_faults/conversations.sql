-- Question: With which recorded call did each conversation begin?
-- Row: a call of a service in which something changes between turns.
-- Key: call_number
-- Only if: SELECT 1 FROM turn_links WHERE history IN ('trimmed', 'edited') OR changes_scope OR changes_settings
--   OR changes_system LIMIT 1
-- Otherwise: SELECT call_number, call_number AS first_call FROM traffic WHERE FALSE
WITH RECURSIVE changing_calls AS (
    SELECT t.call_number, l.previous_call
    FROM traffic AS t
    LEFT JOIN turn_links AS l ON t.call_number = l.call_number
    WHERE t.service_id IN (
        SELECT c.service_id
        FROM turn_links AS k
        INNER JOIN traffic AS c ON k.call_number = c.call_number
        WHERE k.history IN ('trimmed', 'edited') OR k.changes_scope OR k.changes_settings OR k.changes_system
    )
),

turns AS (
    SELECT call_number, call_number AS first_call FROM changing_calls WHERE previous_call IS NULL
    UNION ALL
    SELECT l.call_number, turns.first_call
    FROM turn_links AS l
    INNER JOIN turns ON l.previous_call = turns.call_number
)

SELECT call_number, first_call FROM turns
