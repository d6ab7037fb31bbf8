-- Question: Whose prompts start as those of the chosen service do, so that they may have warmed its cache?
-- Row: such a stratum, of any service.
-- Key: stratum
-- Kept as: view
-- Only if: SELECT 1 WHERE getvariable('service') IS NOT NULL
-- Otherwise: SELECT CAST(0 AS BIGINT) AS stratum WHERE FALSE
WITH starts AS (
    SELECT DISTINCT stratum, is_selected, head_hash, point_stable[1] AS first_hash
    FROM nearby_calls
    WHERE key_id IS NOT NULL
)

SELECT DISTINCT stratum
FROM starts
WHERE first_hash IN (SELECT first_hash FROM starts WHERE is_selected)
    OR head_hash IN (SELECT head_hash FROM starts WHERE is_selected AND head_hash <> 0)
