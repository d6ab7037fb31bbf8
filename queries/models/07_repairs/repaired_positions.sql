-- Question: What is each position under each set of repairs that its workload has?
-- Row: a position under a set of repairs. Calls with no options of their own still use the cache, in set 0.
-- Key: repair_set, call_number, bytes
-- Kept as: view
SELECT
    0 AS repair_set, call_number, bytes, prefix, tokens, age_s, until_next_s, was_marked,
    0 AS added_tokens, 0 AS added_tolerance, 0 AS uncertain_tokens,
    -- No repair changes these.
    workload, tokens AS sent_tokens, tolerance, step, section, item, block, inner_byte, unhashed_bytes,
    block_kind, ends_head, in_opening, is_held_history, is_fixed, is_breakpoint, has_long_ttl,
    is_last_block, is_before_last_block, is_before_last_message,
    was_last_block, was_before_last_block, was_before_last_message, is_shared_between_services
FROM positions
UNION ALL
SELECT
    r.repair_set, r.call_number, r.bytes, r.prefix, r.tokens,
    -- What repeats as it was sent still repeats once it is repaired.
    least(r.age_s, p.age_s), least(r.until_next_s, p.until_next_s), p.was_marked OR r.was_marked,
    r.added_tokens, r.added_tolerance, r.uncertain_tokens,
    p.workload, p.tokens AS sent_tokens, p.tolerance, p.step, p.section, p.item, p.block, p.inner_byte, p.unhashed_bytes,
    p.block_kind, p.ends_head, p.in_opening, p.is_held_history, p.is_fixed, p.is_breakpoint, p.has_long_ttl,
    p.is_last_block, p.is_before_last_block, p.is_before_last_message,
    p.was_last_block, p.was_before_last_block, p.was_before_last_message, p.is_shared_between_services
FROM repaired_prefixes AS r
INNER JOIN positions AS p ON r.call_number = p.call_number AND r.bytes = p.bytes
