-- Question: Which blocks of each workload's prompts hold values that vary?
-- Row: a workload and a block, or its tools as a whole, in the prompt's order.
-- Key: workload, place, block
SELECT workload, place_path(section, item) AS place, message_block(section, block) AS block, from_byte, to_byte
FROM unstable_places AS p
ORDER BY workload, section_number(section), item, p.block
