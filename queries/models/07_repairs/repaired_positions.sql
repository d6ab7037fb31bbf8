-- Question: What is each position under each set of repairs that its workload has?
-- Row: a position under a set of repairs. Calls with no options of their own still use the cache, in set 0.
-- Key: repair_set, call_number, bytes
SELECT
    coalesce(o.repair_set, 0) AS repair_set,
    p.call_number, p.workload, p.bytes,
    coalesce(r.prefix, p.prefix) AS prefix,
    coalesce(r.tokens, p.tokens) AS tokens,
    coalesce(r.added_tokens, 0) AS added_tokens,
    coalesce(r.added_tolerance, 0) AS added_tolerance,
    coalesce(r.uncertain_tokens, 0) AS uncertain_tokens,
    -- What repeats as it was sent still repeats once it is repaired.
    least(r.age_s, p.age_s) AS age_s,
    least(r.until_next_s, p.until_next_s) AS until_next_s,
    p.was_marked OR coalesce(r.was_marked, FALSE) AS was_marked,

    -- No repair changes these.
    p.tokens AS sent_tokens, p.tolerance, p.step, p.section, p.item, p.block, p.inner_byte, p.unhashed_bytes,
    p.block_kind,
    p.ends_head, p.in_opening, p.is_held_history, p.is_fixed, p.is_breakpoint, p.has_long_ttl,
    p.is_last_block, p.is_before_last_block, p.is_before_last_message,
    p.was_last_block, p.was_before_last_block, p.was_before_last_message,
    p.is_shared_between_services
FROM positions AS p
LEFT JOIN repair_options AS o ON p.workload = o.workload
LEFT JOIN repaired_prefixes AS r
    ON o.repair_set = r.repair_set AND p.call_number = r.call_number AND p.bytes = r.bytes
