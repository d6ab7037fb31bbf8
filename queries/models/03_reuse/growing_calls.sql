-- Question: Which calls add to one block of the call before, as in a conversation joined into one?
-- Row: such a call, where breakpoints are taken, and its block. No entry can end inside that, so it is never read.
-- Key: call_number
--
-- A call's source is the one that first sent its fork. Questions about a document fork inside a block too, but their
-- source has no source of its own there, or one that many documents share.
WITH inner_forks AS (
    SELECT
        t.call_number, t.workload, p.section, p.item, p.block, p.in_head, r.first_call AS source,
        s.total_bytes < t.total_bytes AS is_longer
    FROM forks AS f
    INNER JOIN kept_positions AS p ON f.call_number = p.call_number AND f.fork_bytes = p.bytes
    INNER JOIN repeated_content AS r ON f.fork_hash = r.content_hash
    INNER JOIN traffic AS t ON f.call_number = t.call_number
    INNER JOIN traffic AS s ON r.first_call = s.call_number
    WHERE p.inner_byte > 0 AND t.takes_breakpoints
),

lines_of_descent AS (
    SELECT c.workload, c.section, c.item, c.block, bool_and(s.is_longer AND c.is_longer) AS grows
    FROM inner_forks AS c
    INNER JOIN inner_forks AS s
        ON c.source = s.call_number AND c.section = s.section AND c.item = s.item AND c.block = s.block
    GROUP BY c.workload, c.section, c.item, c.block, s.source
),

growing_blocks AS (
    SELECT workload, section, item, block
    FROM lines_of_descent
    GROUP BY workload, section, item, block
    HAVING count(CASE WHEN grows THEN 1 END)
        >= greatest(getvariable('text_min_variants'), getvariable('growing_min_share') * count(*))
)

SELECT f.call_number, f.workload, f.section, f.item, f.block, f.in_head AS is_system
FROM inner_forks AS f
INNER JOIN growing_blocks AS g
    ON f.workload = g.workload AND f.section = g.section AND f.item = g.item AND f.block = g.block
-- The same block may also hold documents, and not all of their questions are longer than the first.
WHERE f.source NOT IN (SELECT source FROM inner_forks WHERE NOT is_longer)
