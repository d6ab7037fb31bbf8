-- Question: Which blocks does each layout mark, besides the one that moves?
-- Row: a workload, a layout and a block. With `split_byte`, the block is split there and its first part marked.
-- Key: workload, layout, section, item, block
-- Kept as: view
SELECT
    l.workload, l.layout, c.section, c.item, c.block,
    -- A split inside the head's own block takes the place of the breakpoint at its end.
    max(c.split_byte) AS split_byte
FROM layouts AS l
INNER JOIN fixed_candidates AS c ON l.workload = c.workload AND l.repair_set = c.repair_set
WHERE l.fixed_rule <> 'as_sent' AND (c.role IN ('head', l.fixed_rule) OR (c.role = 'base' AND l.fixed_rule = 'head'))
GROUP BY l.workload, l.layout, c.section, c.item, c.block
