-- Question: When did each version of a service first make a call?
-- Row: A service and a version, oldest first.
-- Key: service, version
SELECT service, version, min(start_us) AS first_us
FROM counted_calls
WHERE version IS NOT NULL
GROUP BY service, version
ORDER BY service, first_us, version
