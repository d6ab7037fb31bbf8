-- Question: Which services are in the store, and when were they active?
-- Row: One service, whatever the period. `newest_us` is its last call before the period's end.
-- Parameters: until_us
SELECT
    service,
    count(*) AS calls,
    min(start_us) AS first_us,
    max(start_us) AS last_us,
    max(CASE WHEN start_us < getvariable('until_us') THEN start_us END) AS newest_us
FROM accepted_requests
WHERE operation = 'inference'
GROUP BY service
ORDER BY service
