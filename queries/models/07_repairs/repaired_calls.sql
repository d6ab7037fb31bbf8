-- Question: Under each set of repairs, how much longer is each prompt, and where do its head and shared part end?
-- Row: a call with hashes under a set of repairs. The shared part is what any other call sends too, earlier or later.
-- Key: repair_set, call_number
SELECT
    p.repair_set, p.call_number,
    sum(CASE WHEN p.is_last_block THEN p.added_tokens ELSE 0 END) AS added_tokens,
    max(p.added_tolerance) AS added_tolerance,
    max(p.uncertain_tokens) AS uncertain_tokens,
    max(CASE WHEN p.ends_head THEN p.tokens ELSE 0 END) AS head_depth,
    max(CASE WHEN coalesce(p.age_s, p.until_next_s) IS NOT NULL THEN p.bytes ELSE 0 END) AS shared_bytes
FROM repaired_positions AS p
GROUP BY p.repair_set, p.call_number
