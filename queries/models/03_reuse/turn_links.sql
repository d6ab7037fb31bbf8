-- Question: What did each turn do with the history of the one before it?
-- Row: a call with a previous turn. Its `history` is one of:
--   kept               it sent all of it again
--   dropped_message    all but the last message
--   dropped_block      all but the last block
--   rewrote_end        all but the last message, which it changed
--   trimmed            it left out the oldest messages
--   edited             it changed something else
--   unknown            the heads differ, and the first encoding cannot see behind that
-- Key: call_number
SELECT
    l.call_number, l.previous_call, l.resends_history,
    CASE
        WHEN l.resends_history OR t.has_held_history OR k.previous_prompt_hash = earlier_keys.prompt_hash
            OR k.previous_history_hash = earlier_keys.history_hash THEN 'kept'
        WHEN k.previous_history_hash = earlier_keys.before_last_message_hash THEN 'dropped_message'
        WHEN k.previous_history_hash = earlier_keys.before_last_block_hash THEN 'dropped_block'
        WHEN k.previous_before_last_message_hash = earlier_keys.before_last_message_hash THEN 'rewrote_end'
        -- One message less behind the same start is a reminder that went.
        WHEN earlier.message_count - t.previous_message_count
            > CASE WHEN k.first_block_hash = earlier_keys.first_block_hash THEN 1 ELSE 0 END THEN 'trimmed'
        WHEN (t.has_sections AND earlier.has_sections) OR t.head_hash = earlier.head_hash THEN 'edited'
        ELSE 'unknown'
    END AS history,
    earlier.message_count - t.previous_message_count AS dropped_messages,
    t.scope_id <> earlier.scope_id AS changes_scope,
    -- The two encodings do not hash the settings of every API alike.
    t.model_id = earlier.model_id AND t.message_settings <> earlier.message_settings
        AND t.has_sections = earlier.has_sections AS changes_settings,
    t.has_sections AND earlier.has_sections AND t.tools_hash <> earlier.tools_hash AS changes_tools,
    t.has_sections AND earlier.has_sections AND NOT t.has_held_history AND t.system_hash <> earlier.system_hash
        AS changes_system
FROM previous_turns AS l
INNER JOIN traffic AS t ON l.call_number = t.call_number
INNER JOIN traffic AS earlier ON l.previous_call = earlier.call_number
LEFT JOIN turn_keys AS k ON l.call_number = k.call_number
LEFT JOIN turn_keys AS earlier_keys ON l.previous_call = earlier_keys.call_number
