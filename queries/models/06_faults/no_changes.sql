-- Question: What stands in for a repair that no workload can use? Planning its query would take longer than running it.
-- Row: none. The columns are a repair's.
-- Key: call_number, bytes
-- Kept as: view
SELECT
    call_number, bytes, '' AS replaces, 0 AS new_hash, tokens, 0 AS added_tokens, 0 AS added_tolerance,
    0 AS uncertain_tokens
FROM positions
WHERE FALSE
