-- Question: In which blocks does each call add to the text of the call before, as in a conversation joined into one?
-- Row: a workload that takes breakpoints, and such a block. No entry can end inside it, so it is never read.
-- Key: workload, section, item, block
--
-- A call's source is the one that first sent its fork. Questions about a document fork inside a block too, but their
-- source has no source of its own there, or one that many documents share.
WITH inner_forks AS (
    SELECT t.call_number, t.workload, t.total_bytes, p.section, p.item, p.block, p.in_head, r.first_call AS source
    FROM forks AS f
    INNER JOIN kept_positions AS p ON f.call_number = p.call_number AND f.fork_bytes = p.bytes
    INNER JOIN repeated_content AS r ON f.fork_hash = r.content_hash
    INNER JOIN traffic AS t ON f.call_number = t.call_number
    WHERE p.inner_byte > 0 AND t.takes_breakpoints
),

lines_of_descent AS (
    SELECT
        c.workload, c.section, c.item, c.block, bool_or(c.in_head) AS in_head,
        bool_and(origin.total_bytes < s.total_bytes AND s.total_bytes < c.total_bytes) AS grows
    FROM inner_forks AS c
    INNER JOIN inner_forks AS s
        ON c.source = s.call_number AND c.section = s.section AND c.item = s.item AND c.block = s.block
    INNER JOIN traffic AS origin ON s.source = origin.call_number
    GROUP BY c.workload, c.section, c.item, c.block, s.source
)

SELECT workload, section, item, block, bool_or(d.in_head) AS is_system
FROM lines_of_descent AS d
GROUP BY workload, section, item, block
HAVING count(CASE WHEN grows THEN 1 END)
    >= greatest(getvariable('text_min_variants'), getvariable('growing_min_share') * count(*))
