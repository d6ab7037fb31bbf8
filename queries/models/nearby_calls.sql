-- Question: Which calls lie near enough in time to have warmed the cache for the selected ones?
-- Row: a call of any service, from one longest lifetime before the period to its end.
-- Parameters: service, version, since_us, until_us
-- Kept as: view
SELECT
    *,
    coalesce(service = getvariable('service'), getvariable('service') IS NULL)
        AND coalesce(version = getvariable('version'), getvariable('version') IS NULL)
        AND start_us >= coalesce(getvariable('since_us'), 0) AS is_selected,
    -- Hashes of names have 48 bits, like those of prompts, so that they can be added together.
    CAST(hash(service, coalesce(route, ''), coalesce(provider, ''), coalesce(model, '')) >> 16 AS BIGINT) AS stratum
FROM priced_calls
WHERE start_us >= coalesce(getvariable('since_us'), 0) - 43200000000
    AND start_us < coalesce(getvariable('until_us'), 9000000000000000000)
