-- Question: What did each call of one trace read, and why not the rest?
-- Row: a slice of a call's unread tokens, or the call alone if it has none.
-- Parameters: trace_id, service, since_us, until_us
SELECT
    c.call_key AS call_key, c.service, c.route, c.model, c.call_site, c.start_us AS start_us, c.input_tokens,
    c.cache_read_tokens, c.cache_write_tokens, c.input_cost_usd, c.miss_reason,
    m.cause, m.detail, m.inferred, m.tokens, m.cost_usd, m.place, m.is_section, m.from_byte, m.to_byte, m.gap_s
FROM replayed_calls AS c
LEFT JOIN misses AS m ON c.call_key = m.call_key
WHERE c.trace_id = getvariable('trace_id') AND c.selected
ORDER BY c.start_us, c.call_key, m.slice
