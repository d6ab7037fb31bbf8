-- Question: Which calls does this report cover?
-- Row: One priced call of the chosen service, version and period.
-- Key: call_key
SELECT *
FROM priced_calls
WHERE is_selected_call(service, version, route, model, start_us)
    AND call_key NOT IN (SELECT call_key FROM spare_copies)
