-- Question: What is the fingerprint of each call that the replay needs?
-- Row: a call of `traffic` that has hashes. The `point_` lists hold one element for each position.
-- Parameters: service, since_us, until_us
-- Kept as: view
--
-- Bits of point_flags: 1 marked, 2 long lifetime, 4 the provider's own breakpoint, 8 end of the head,
-- 16 last block, 32 the block before it, 64 the message before it, 128 to 512 the same three in the
-- previous turn, 1024 within the head or first message, 2048 history held on the server. Inside a block,
-- the bits from 4096 up say how much further shared text may run unnoticed, in units of 64 bytes.
-- Digits of point_place, from the right: section (1), index (6), content block (4), byte inside the block.
SELECT
    t.*,
    -- Orders calls that start in the same microsecond, too.
    t.start_us * 1024 + t.call_key % 1024 AS moment,
    c.point_stable, c.point_values, c.point_order, c.point_bytes, c.point_place, c.point_flags,
    CASE WHEN t.reach_in_steps THEN c.point_step ELSE c.point_block END AS point_reach
FROM replayed_calls AS c
INNER JOIN traffic AS t ON c.call_key = t.call_key
WHERE c.key_id IS NOT NULL
