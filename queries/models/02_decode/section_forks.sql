-- Question: How far does a section repeat, where a difference ahead of it keeps the whole prefix from showing that?
-- Row: a call's system text or first message, at its last position that another call sends behind something else.
-- Key: call_number, in_head
-- Only if: SELECT 1 FROM traffic WHERE has_sections GROUP BY stratum HAVING min(head_hash) <> max(head_hash)
-- Otherwise: SELECT call_number, TRUE AS in_head, head_hash AS section_hash, head_bytes AS bytes
--   FROM traffic WHERE FALSE
WITH sent AS NOT MATERIALIZED (
    SELECT call_number, in_head, section_hash, bytes, content_hash, stratum + section_hash AS text_hash
    FROM all_positions
    WHERE in_opening AND NOT in_tools AND has_sections
        AND stratum IN (SELECT stratum FROM traffic GROUP BY stratum HAVING min(head_hash) <> max(head_hash))
)

SELECT s.call_number, s.in_head, arg_max(s.section_hash, s.bytes) AS section_hash, max(s.bytes) AS bytes
FROM sent AS s
WHERE s.text_hash IN (SELECT text_hash FROM sent GROUP BY text_hash HAVING min(content_hash) <> max(content_hash))
GROUP BY s.call_number, s.in_head
