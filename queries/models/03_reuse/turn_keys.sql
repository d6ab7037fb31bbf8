-- Question: By which hashes can a call's history be told from others, and found again in its next turn?
-- Row: a call with a history of its own. `previous_` hashes end where its previous turn's request would have.
-- Key: call_number
WITH history AS (
    SELECT
        call_number, bytes, item, inner_byte, content_hash, section_values_hash, block_kind, in_opening,
        is_last_block, is_before_last_block, is_before_last_message, was_last_block, was_before_last_message,
        -- The first encoding has no hash of the history alone, so its turns link only under one head.
        coalesce(section_hash, content_hash) AS history_hash
    FROM all_positions
    WHERE NOT in_head AND NOT is_held_history
)

SELECT
    h.call_number,
    max(CASE WHEN h.is_last_block THEN h.content_hash END) AS prompt_hash,
    max(CASE WHEN h.was_last_block THEN h.content_hash END) AS previous_prompt_hash,
    max(CASE WHEN h.is_last_block THEN h.history_hash END) AS history_hash,
    max(CASE WHEN h.was_last_block THEN h.history_hash END) AS previous_history_hash,
    max(CASE WHEN h.is_before_last_block THEN h.history_hash END) AS before_last_block_hash,
    max(CASE WHEN h.is_before_last_message THEN h.history_hash END) AS before_last_message_hash,
    max(CASE WHEN h.was_before_last_message THEN h.history_hash END) AS previous_before_last_message_hash,
    arg_min(h.history_hash, CASE WHEN h.inner_byte = 0 THEN h.bytes END) AS first_block_hash,
    arg_max(h.history_hash, CASE WHEN h.in_opening THEN h.bytes END) AS first_message_hash,
    -- Conversations may differ only in an id or a number in their first message.
    coalesce(max(CASE WHEN h.is_last_block THEN h.section_values_hash END), 0) AS values_hash,
    min(h.item) AS first_item,
    max(CASE WHEN h.in_opening THEN h.bytes END) AS opening_bytes,
    max(CASE WHEN h.was_last_block THEN h.bytes END) AS previous_turn_bytes,
    bool_or(h.is_last_block AND coalesce(h.block_kind, 'user') = 'user') AS ends_with_question
FROM history AS h
GROUP BY h.call_number
