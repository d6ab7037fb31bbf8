-- Question: Which calls does this report cover?
-- Row: One priced call of the chosen service, version and period.
-- Key: call_key
SELECT *
FROM priced_calls
WHERE is_chosen(service, version) AND in_period(start_us)
