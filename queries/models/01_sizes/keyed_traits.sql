-- Question: Which keyed hashes need a common name, and what is to be presumed where two have the same sizes?
-- Row: a trait of a call: its 'content' or its 'values' at a position, or one that the whole call has, with `number` 0.
--   No two sorts of trait share a `size_name`.
--   Traits of one `kind` are likely to behave alike. `is_at_stake` where a wrong presumption would change the advice.
-- Key: call_number, trait, number
WITH placed AS (
    SELECT
        p.call_number, p.number, p.bytes, p.added_bytes, p.part, p.part_bytes, p.inner_byte, p.pieces, p.in_opening,
        p.size_name, p.keyed_hash, p.keyed_values, p.values_kind,
        s.stratum, s.conversation, s.was_cached, s.begins_day, s.suspect, s.missed_bytes, s.misses_question,
        CASE WHEN p.in_opening THEN p.part_step ELSE 0 END AS opening_block,
        s.is_later_turn AND p.bytes <= s.previous_bytes AS is_resent,
        p.bytes <= s.last_message_start AND s.history_sizes >= getvariable('identifying_sizes') AS is_among_examples,
        p.part_bytes >= getvariable('short_text_bytes') AS is_long,
        count(*) OVER (PARTITION BY s.stratum, p.size_name) > s.route_calls / 2 AS is_usual,
        short_hash(hash(p.part, opening_block, p.is_last_block, is_usual)) AS kind,
        -- How much longer or shorter the block is than in the call before, or in the turn before.
        abs(p.part_bytes - lag(p.part_bytes) OVER (
            PARTITION BY s.stratum, p.part, p.part_step, p.inner_byte, is_resent ORDER BY p.call_number
        )) AS changed_bytes,
        abs(p.part_bytes - lag(p.part_bytes) OVER (
            PARTITION BY s.stratum, p.part, p.part_step, p.inner_byte, s.conversation ORDER BY p.call_number
        )) AS turn_changed_bytes
    FROM sized_positions AS p
    INNER JOIN sized_calls AS s ON p.call_number = s.call_number
),

weighed AS (
    SELECT
        *,
        -- A block whose length keeps changing a little holds a name or the like, and two names can be equally long.
        NOT is_usual AND part <> 'tools' AND in_opening AND coalesce(avg(CASE WHEN inner_byte = 0 THEN CAST(
            CASE WHEN is_resent THEN turn_changed_bytes ELSE changed_bytes END
                BETWEEN 1 AND getvariable('name_max_bytes') AS INTEGER
        ) END) OVER (PARTITION BY stratum, part, opening_block, is_resent) > 1 / 2, FALSE) AS may_match_by_chance,
        -- A few sizes in a row all but identify a text. One size does not: documents are often cut to a length.
        CASE
            WHEN may_match_by_chance THEN FALSE
            WHEN is_resent OR part = 'tools' OR pieces > CASE WHEN inner_byte > 0 THEN 0 ELSE 2 END THEN TRUE
            WHEN inner_byte > 0 THEN FALSE
            WHEN part = 'system' THEN was_cached OR (pieces > 0 AND added_bytes < getvariable('short_text_bytes'))
            ELSE is_among_examples
        END AS is_identified,
        -- What most calls send is not to blame for a miss behind it.
        CASE
            WHEN misses_question THEN bytes = missed_bytes
            ELSE bytes <= missed_bytes AND part <> 'tools' AND (bytes = missed_bytes OR NOT is_usual)
        END AS may_have_missed
    FROM placed
),

whole_calls AS (
    SELECT
        c.call_number, n.trait,
        CASE n.trait
            WHEN 'account' THEN CASE WHEN c.account IS NULL THEN 0 ELSE short_hash(hash(c.account)) END
            WHEN 'cache_key' THEN c.partition_hash
            WHEN 'order' THEN coalesce(c.point_order[c.tools_position], 0)
            WHEN 'tools_settings' THEN c.tools_settings
            WHEN 'system_settings' THEN c.system_settings
            ELSE c.message_settings
        END AS keyed_hash,
        -- A read this deep shows that it is the same as an earlier call's.
        CASE n.trait
            WHEN 'order' THEN c.tools_bytes
            WHEN 'system_settings' THEN c.tools_bytes + 1
            WHEN 'message_settings' THEN c.head_bytes + 1
            ELSE 1
        END AS bytes,
        short_hash(hash(c.service, n.trait, CASE n.trait
            WHEN 'order' THEN o.order_name
            WHEN 'message_settings' THEN least(coalesce(c.image_blocks, 0), 1)
            ELSE 0
        END)) AS size_name
    FROM mixed_key_calls AS c
    LEFT JOIN sized_positions AS o ON c.call_number = o.call_number AND c.tools_position = o.number
    CROSS JOIN (
        SELECT unnest(['account', 'cache_key', 'order', 'tools_settings', 'system_settings', 'message_settings'])
            AS trait
    ) AS n
)

SELECT
    call_number, 'content' AS trait, number, part, bytes, part_bytes, size_name, keyed_hash, kind, is_resent,
    suspect = 'content' AND may_have_missed AS is_suspect,
    NOT is_identified AS is_presumed_new,
    is_presumed_new AS is_at_stake,
    part = 'history' AND inner_byte = 0 AS ends_history_block
FROM weighed
UNION ALL
SELECT
    call_number, 'values', number, part, bytes, part_bytes, short_hash(hash(size_name)), keyed_values, kind, is_resent,
    suspect = 'values' AND bytes <= missed_bytes,
    coalesce(values_kind = 'todays_time' OR (values_kind = 'todays_date' AND begins_day), FALSE),
    -- The first encoding does not say what its values look like.
    coalesce(values_kind, 'time_or_id') = 'time_or_id' AND (part <> 'history' OR is_long OR is_resent),
    FALSE
FROM weighed
WHERE keyed_values <> 0 AND in_opening
UNION ALL
SELECT
    w.call_number, w.trait, 0, '', w.bytes, 0, w.size_name, w.keyed_hash, 0, s.is_later_turn,
    s.suspect = w.trait, FALSE, w.trait = 'cache_key' AND NOT s.is_later_turn, FALSE
FROM whole_calls AS w
INNER JOIN sized_calls AS s ON w.call_number = s.call_number
WHERE w.keyed_hash <> 0
