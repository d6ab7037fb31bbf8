-- Question: Which calls lie near enough in time to have warmed the cache for the selected ones?
-- Row: a priced call of any service, from one longest TTL before the period to its end.
-- Key: call_key
-- Kept as: view
SELECT
    *,
    coalesce(is_selected_call(service, version, route, model, start_us), FALSE) AS is_selected,
    short_hash(hash(service, coalesce(route, ''), coalesce(provider, ''), coalesce(model, ''))) AS stratum
FROM priced_calls
WHERE start_us >= getvariable('since_us') - getvariable('longest_ttl_us') AND start_us < getvariable('until_us')
    -- A sum of calls has no one prompt or time, so nothing can be said of why it missed.
    AND NOT is_sum
    -- Prompts from before a change would make those since look as if they varied.
    AND is_running(service, route, model, start_us)
    AND call_key NOT IN (SELECT call_key FROM spare_copies)
