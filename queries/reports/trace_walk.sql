-- Question: What did each call of one trace read, and why not the rest?
-- Row: a slice of a call's unread tokens, or the call alone if it has none.
-- Key: call_key, slice
SELECT
    c.call_key, c.service, c.route, c.model, c.call_site, c.start_us, c.input_tokens,
    c.cache_read_tokens, c.cache_write_tokens, c.input_cost_usd, c.miss_reason,
    m.slice, m.cause, m.detail, NOT t.has_hashes AS inferred, m.tokens, m.cost_usd,
    place_path(m.section, m.item) AS place, m.section IS NOT NULL AND m.item IS NULL AS is_section,
    m.from_byte, m.to_byte, m.gap_s
FROM replayed_calls AS c
INNER JOIN traffic AS t ON c.call_key = t.call_key
LEFT JOIN misses AS m ON t.call_number = m.call_number
WHERE c.trace_id = getvariable('trace_id') AND c.is_selected
ORDER BY t.call_number, m.from_token
