-- Question: Which calls are stored under two services, which the merge keeps apart?
-- Row: One service, and another that has calls with the same starts, and the same response ids if any.
WITH identified AS (
    SELECT DISTINCT coalesce(response_id, '') AS id, start_us, coalesce(service, 'unknown_service') AS service_name
    FROM stored_calls
    WHERE response_id <> '' OR source = 'session_file'
)

SELECT own.service_name AS service, other.service_name AS other_service, count(*) AS calls
FROM identified AS own
INNER JOIN identified AS other ON other.id = own.id AND other.start_us = own.start_us
WHERE own.service_name <> other.service_name
GROUP BY 1, 2
ORDER BY 1, 2
