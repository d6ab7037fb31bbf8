-- Question: Which call do the hashes show to be the previous turn of each conversation? No session id is needed.
-- Row: a call whose previous turn, or an earlier sending of the same request, was recorded.
-- Key: call_number
--
-- Each call offers hashes by which a later one may find it, and asks for those of its own previous turn. It is
-- linked to the latest earlier call with the best kind of match. Only a match of the whole prompt crosses
-- routes and models: a router that is shown a conversation is no turn of it.
WITH calls AS (
    SELECT
        k.call_number, k.prompt_hash, k.previous_prompt_hash, k.history_hash, k.previous_history_hash,
        k.before_last_block_hash, k.before_last_message_hash, k.first_block_hash, k.first_message_hash, k.values_hash,
        t.service_id, t.stratum, t.turn_hash, t.previous_turn_hash, t.message_count, t.previous_message_count,
        t.last_piece_hash, t.thinking_blocks, t.previous_thinking_blocks
    FROM turn_keys AS k
    INNER JOIN traffic AS t ON k.call_number = t.call_number
    WHERE NOT t.has_held_history
),

exact_events AS (
    SELECT service_id, call_number, prompt_hash + values_hash AS link_hash, TRUE AS offers, previous_turn_hash
    FROM calls
    UNION ALL
    SELECT service_id, call_number, previous_prompt_hash + values_hash, FALSE, previous_turn_hash
    FROM calls
    WHERE previous_prompt_hash IS NOT NULL
),

exact_matches AS (
    SELECT
        call_number, offers AS resends_history,
        last_value(CASE WHEN offers THEN call_number END IGNORE NULLS) OVER (
            PARTITION BY link_hash, service_id ORDER BY call_number ROWS BETWEEN UNBOUNDED PRECEDING AND 1 PRECEDING
        ) AS previous_call
    FROM exact_events
    -- A lone question recurs by chance; a question together with the answer before it does not.
    QUALIFY previous_call IS NOT NULL AND previous_turn_hash IS NOT NULL
),

exact_links AS (
    SELECT
        m.call_number,
        arg_max(m.previous_call, m.resends_history) AS previous_call,
        bool_or(m.resends_history) AS resends_history
    FROM exact_matches AS m
    GROUP BY m.call_number
),

-- Healthy traffic has none of these, and is spared the rest.
unlinked AS (
    SELECT *
    FROM calls
    WHERE previous_turn_hash IS NOT NULL AND call_number NOT IN (SELECT call_number FROM exact_links)
),

-- Short of repeating its whole prompt, a turn may match the one before it in these ways, the surest first.
kinds AS (
    SELECT unnest(names) AS kind, names
    FROM (SELECT [
        'history', 'dropped_message', 'dropped_block', 'start_and_end', 'end',
        'first_message', 'first_block', 'last_piece', 'first_block_one_less', 'last_piece_one_less',
        'without_thinking'
    ] AS names) AS listed
),

asked AS (
    SELECT
        call_number, stratum, kind, list_position(names, kind) AS rank,
        CASE kind
            WHEN 'start_and_end' THEN first_block_hash + previous_turn_hash
            WHEN 'end' THEN previous_turn_hash
            WHEN 'first_message' THEN first_message_hash + values_hash + previous_message_count
            WHEN 'first_block' THEN first_block_hash + previous_message_count
            -- A long first message ends with its question, whatever changes ahead of it.
            WHEN 'last_piece' THEN last_piece_hash + previous_message_count
            -- The turn edits the history, and drops its last message too.
            WHEN 'first_block_one_less' THEN first_block_hash + previous_message_count + 1
            WHEN 'last_piece_one_less' THEN last_piece_hash + previous_message_count + 1
            -- Where thinking is a message of its own, dropping it changes the count.
            WHEN 'without_thinking' THEN first_block_hash + previous_message_count - previous_thinking_blocks
            ELSE previous_history_hash + values_hash
        END AS link_hash
    FROM unlinked
    CROSS JOIN kinds
),

offered AS (
    SELECT
        call_number, stratum, kind, list_position(names, kind) AS rank,
        CASE kind
            WHEN 'history' THEN history_hash + values_hash
            WHEN 'dropped_message' THEN before_last_message_hash + values_hash
            WHEN 'dropped_block' THEN before_last_block_hash + values_hash
            WHEN 'start_and_end' THEN first_block_hash + turn_hash
            WHEN 'end' THEN turn_hash
            WHEN 'first_message' THEN first_message_hash + values_hash + message_count
            WHEN 'last_piece' THEN last_piece_hash + message_count
            WHEN 'last_piece_one_less' THEN last_piece_hash + message_count
            WHEN 'without_thinking' THEN first_block_hash + message_count - thinking_blocks
            ELSE first_block_hash + message_count
        END AS link_hash
    FROM calls
    CROSS JOIN kinds
    WHERE stratum IN (SELECT stratum FROM unlinked)
),

loose_matches AS (
    SELECT
        call_number, kind, rank,
        last_value(CASE WHEN offers THEN call_number END IGNORE NULLS) OVER (
            PARTITION BY link_hash, kind, stratum ORDER BY call_number ROWS BETWEEN UNBOUNDED PRECEDING AND 1 PRECEDING
        ) AS previous_call,
        count(CASE WHEN offers THEN 1 END) OVER (PARTITION BY link_hash, kind, stratum) AS candidates
    FROM (
        SELECT *, FALSE AS offers FROM asked WHERE link_hash IS NOT NULL
        UNION ALL
        SELECT *, TRUE FROM offered WHERE link_hash IN (SELECT link_hash FROM asked)
    ) AS events
    -- A start that several conversations share says nothing about which of them this is.
    QUALIFY NOT offers AND previous_call <> call_number
        AND (kind IN ('history', 'dropped_message', 'dropped_block', 'start_and_end', 'end') OR candidates = 1)
)

SELECT call_number, previous_call, resends_history, FALSE AS is_rewritten FROM exact_links
UNION ALL
SELECT call_number, arg_min(previous_call, rank), FALSE, bool_and(kind <> 'history')
FROM loose_matches
GROUP BY call_number
UNION ALL
SELECT call_number, previous_call, FALSE, FALSE FROM held_history
