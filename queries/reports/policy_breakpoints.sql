-- Question: Where are the fixed breakpoints of each layout in `policy_costs`?
-- Row: a workload, a layout and a marked block. With `split_byte`, only the block's first part is marked.
-- Key: workload, layout, place, block
SELECT workload, layout, place_path(section, item) AS place, message_block(section, block) AS block, split_byte
FROM fixed_breakpoints AS b
ORDER BY workload, layout, section_number(section), item, b.block
