-- Question: Which calls does this report cover, for a question that needs no prices?
-- Row: One accepted inference call of the chosen service, version and period.
-- Key: call_key
SELECT *
FROM accepted_requests
WHERE operation = 'inference' AND is_selected_call(service, version, route, model, start_us)
    AND call_key NOT IN (SELECT call_key FROM spare_copies)
