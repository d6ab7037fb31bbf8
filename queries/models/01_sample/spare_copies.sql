-- Question: Which calls only repeat one of the chosen service, because their log was imported under both?
-- Row: a copy that reports leave out. The chosen service keeps its own, and else the first by name does.
-- Key: call_key
-- Only if: SELECT 1 WHERE getvariable('service') IS NOT NULL
-- Otherwise: SELECT CAST(0 AS BIGINT) AS call_key WHERE FALSE
-- A log's rows under another service are other calls, but the chosen service's must not seem to race them.
SELECT call_key
FROM imported_twice
WHERE getvariable('service') IS NOT NULL
QUALIFY dense_rank() OVER (
    PARTITION BY identity ORDER BY coalesce(service = getvariable('service'), FALSE) DESC, service
) > 1
