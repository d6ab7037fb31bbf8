-- Question: Which calls could have warmed the cache for the selected ones?
-- Row: a call of any service, from one longest lifetime before the period to its end.
-- Parameters: service, version, since_us, until_us
-- Kept as: view
SELECT
    *,
    coalesce(service = getvariable('service'), getvariable('service') IS NULL)
        AND coalesce(version = getvariable('version'), getvariable('version') IS NULL)
        AND start_us >= coalesce(getvariable('since_us'), 0) AS selected,
    -- Joins need values that are never NULL.
    coalesce(route, '') AS route_name,
    coalesce(provider, '') || ' ' || coalesce(model, '') AS model_name,
    coalesce(host, '') || ' ' || coalesce(region, '') || ' ' || coalesce(workspace, '') AS scope_name,
    coalesce(CASE WHEN head_points > 0 THEN point_stable[head_points] END, 0) AS head_hash
FROM priced_calls
WHERE start_us >= coalesce(getvariable('since_us'), 0) - 43200000000
    AND start_us < coalesce(getvariable('until_us'), 9000000000000000000)
