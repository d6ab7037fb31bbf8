-- Question: Which calls does this report cover, for a question that needs no prices?
-- Row: One accepted inference call of the chosen service, version and period.
-- Parameters: service, version (each NULL for all), since_us, until_us
SELECT *
FROM accepted_requests
WHERE
    operation = 'inference'
    AND start_us >= getvariable('since_us') AND start_us < getvariable('until_us')
    AND (getvariable('service') IS NULL OR service = getvariable('service'))
    AND (getvariable('version') IS NULL OR version = getvariable('version'))
