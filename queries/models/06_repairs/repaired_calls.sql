-- Question: Under each set of repairs, how much longer is each prompt, and where does its shared part end?
-- Row: a call with hashes under a set of repairs. The shared part is what any other call sends too, earlier or later.
-- Key: repair_set, call_number
WITH sized AS (
    SELECT
        repair_set, call_number, bytes, section, item, block, added_tokens, uncertain_tokens,
        CASE WHEN coalesce(age_s, wait_s) IS NOT NULL THEN bytes END AS shared_bytes
    FROM repaired_positions
)

SELECT
    p.repair_set, p.call_number,
    arg_max(p.added_tokens, p.bytes) AS added_tokens,
    arg_max(p.uncertain_tokens, p.bytes) AS uncertain_tokens,
    coalesce(max(p.shared_bytes), 0) AS shared_bytes,
    arg_max(p.section, p.shared_bytes) AS shared_section,
    arg_max(p.item, p.shared_bytes) AS shared_item,
    arg_max(p.block, p.shared_bytes) AS shared_block
FROM sized AS p
GROUP BY p.repair_set, p.call_number
