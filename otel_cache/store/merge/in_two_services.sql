-- Question: Which of a service's calls does the store hold under another?
-- Row: One service, and another that has taken calls of it or that has the same ones too.
WITH identified AS (
    SELECT DISTINCT response_id, start_us, coalesce(service, 'unknown_service') AS service_name
    FROM stored_calls
    WHERE response_id <> ''
),

shared AS (
    SELECT own.service_name AS given, other.service_name AS holder, false AS is_merged
    FROM identified AS own
    INNER JOIN identified AS other ON other.response_id = own.response_id AND other.start_us = own.start_us
    WHERE own.service_name <> other.service_name
    UNION ALL
    SELECT other_service, service, true
    FROM stored_calls
    WHERE other_service IS NOT NULL AND operation = 'inference' AND outcome <> 'rejected'
)

SELECT given, holder, is_merged, count(*) AS calls
FROM shared
GROUP BY 1, 2, 3
ORDER BY 1, 2, 3
