-- Question: What is known about each position of the traffic as it was sent?
-- Row: a kept position, with its place, its reuse and its tokens. Later stages and repairs start from here.
-- Key: call_number, bytes
SELECT
    p.call_number, t.workload, p.bytes, p.step, n.tokens, n.tolerance,
    p.section, p.item, p.block, p.inner_byte, p.unhashed_bytes, p.block_kind,
    p.prefix, p.masked_prefix, p.added_values_hash <> 0 AS adds_value,
    p.in_tools, p.in_head, p.ends_tools, p.ends_head, p.in_opening, p.is_held_history,
    p.is_last_block, p.is_before_last_block, p.is_before_last_message,
    p.was_last_block, p.was_before_last_block, p.was_before_last_message,
    -- A breakpoint here stays in place from turn to turn.
    p.in_opening AND NOT p.is_last_block AND NOT p.was_last_block AS is_fixed,
    p.is_breakpoint, p.asks_long_ttl,
    -- For what it wrote, the provider's report outranks the TTL that the request asked for.
    CASE
        WHEN t.reports_ttl AND t.written_tokens > 0 AND t.long_written_tokens IN (0, t.written_tokens)
            AND n.tokens - n.tolerance > t.read_tokens + getvariable('framing_tokens')
            THEN t.long_written_tokens > 0
        ELSE p.asks_long_ttl
    END AS has_long_ttl,
    r.age_s, r.until_next_s, r.sorted_age_s, r.masked_age_s, r.masked_until_next_s, r.similar_call,
    r.was_marked, r.is_shared_between_services
FROM kept_positions AS p
INNER JOIN reuse AS r ON p.call_number = r.call_number AND p.bytes = r.bytes
INNER JOIN position_tokens AS n ON p.call_number = n.call_number AND p.bytes = n.bytes
INNER JOIN traffic AS t ON p.call_number = t.call_number
