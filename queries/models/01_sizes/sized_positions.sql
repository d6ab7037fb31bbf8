-- Question: What do sizes alone say about each position?
-- Row: a position of a call under one of several keys. `part` is 'tools', 'system' or 'history', and the names and
--   keyed hashes are of that part alone, up to here. Equal text has equal names, under any key.
-- Key: call_number, number
WITH spread AS (
    SELECT
        c.call_number, c.service, c.stratum, c.tools_bytes, c.head_bytes, c.tool_count, c.tool_sizes,
        c.head_values_kind, c.message_values_kind,
        coalesce(c.encoding > 1, FALSE) AS has_sections,
        c.previous_response_id IS NOT NULL OR c.conversation_hash IS NOT NULL AS has_held_history,
        generate_subscripts(c.point_bytes, 1) AS number,
        unnest(c.point_bytes) AS bytes,
        unnest(c.point_flags) AS flags,
        unnest(c.point_place) AS place,
        c.point_bytes, c.point_step, c.point_stable, c.point_values, c.point_section_stable, c.point_section_values
    FROM mixed_key_calls AS c
),

decoded AS (
    SELECT
        call_number, service, stratum, number, bytes, flags, has_sections,
        section_of(place) AS section, item_of(place) AS item, block_of(place) AS block, byte_of(place) AS inner_byte,
        point_step[number] AS step,
        CASE WHEN bytes <= tools_bytes THEN 'tools' WHEN bytes <= head_bytes THEN 'system' ELSE 'history' END AS part,
        CASE part WHEN 'tools' THEN 0 WHEN 'system' THEN tools_bytes ELSE head_bytes END AS start_bytes,
        list_position(point_bytes, start_bytes) AS start_number,
        bytes - start_bytes AS part_bytes,
        step - coalesce(point_step[start_number], 0) AS part_step,
        bytes - coalesce(point_bytes[number - 1], 0) AS added_bytes,
        coalesce(point_section_stable[number], point_stable[number]) AS keyed_hash,
        has_held_history AND part = 'history' AS follows_held_history,
        CASE WHEN flags & 2048 <> 0 THEN 0 ELSE coalesce(
            point_section_values[number], point_values[number] - coalesce(point_values[start_number], 0)
        ) END AS keyed_values,
        point_values[number] <> coalesce(point_values[number - 1], 0) AND NOT follows_held_history AS adds_value,
        ['numbers', 'todays_date', 'time_or_id', 'todays_time'][
            CASE WHEN part = 'history' THEN message_values_kind ELSE head_values_kind END + 1
        ] AS values_kind,
        -- Of too many tools, the key chooses which are listed.
        CASE WHEN part = 'tools' AND tool_count = len(tool_sizes) THEN short_hash(hash(tool_sizes[1:step])) END
            AS tool_sequence,
        CASE WHEN tool_sequence IS NULL THEN 0 ELSE list_sum(list_transform(tool_sizes[1:step], lambda it: it * it)) END
            AS tool_squares
    FROM spread
),

-- The last block of a section has extra boundaries near its end, which it loses once another block follows it.
pieces AS (
    SELECT
        call_number, section, item, block, from_byte,
        short_hash(hash(from_byte, bytes)) AS piece_name,
        from_byte + bytes > sum(bytes) OVER (PARTITION BY call_number, section, item, block)
            * (1 - getvariable('block_end_share')) AS is_near_end
    FROM sized_pieces
),

own_pieces AS (
    SELECT
        p.call_number, p.number,
        count(*) AS pieces,
        sum(CASE WHEN s.is_near_end THEN s.piece_name ELSE 0 END) AS end_name,
        sum(CASE WHEN s.is_near_end THEN 0 ELSE s.piece_name END) AS start_name
    FROM decoded AS p
    INNER JOIN pieces AS s
        ON p.call_number = s.call_number AND p.section = s.section AND p.item = s.item AND p.block = s.block
    WHERE p.inner_byte = 0 OR s.from_byte < p.inner_byte
    GROUP BY p.call_number, p.number
),

counted AS (
    SELECT
        p.*,
        coalesce(o.pieces, 0) AS pieces, coalesce(o.start_name, 0) AS start_name, coalesce(o.end_name, 0) AS end_name,
        count(CASE WHEN p.inner_byte = 0 THEN 1 END) OVER (PARTITION BY p.call_number, p.part ORDER BY p.number)
            AS block_ends
    FROM decoded AS p
    LEFT JOIN own_pieces AS o ON p.call_number = o.call_number AND p.number = o.number
),

-- A name takes in only those earlier positions that a longer or shorter prompt would have too.
summed AS (
    SELECT
        *,
        sum(CASE WHEN inner_byte = 0 THEN start_name ELSE 0 END) OVER so_far
            + CASE WHEN inner_byte > 0 THEN start_name + end_name WHEN flags & 8 <> 0 THEN end_name ELSE 0 END
            AS pieces_name,
        sum(CASE
            WHEN part = 'history' AND inner_byte = 0 AND block_ends <= 2 THEN short_hash(hash(part_bytes))
            WHEN part = 'system' AND inner_byte > 0 AND NOT has_sections THEN short_hash(hash(part_bytes))
            ELSE 0
        END) OVER so_far AS earlier_name,
        sum(short_hash(hash(bytes))) OVER so_far AS all_earlier_name
    FROM counted
    WINDOW so_far AS (PARTITION BY call_number, part ORDER BY number)
)

SELECT
    call_number, number, bytes, added_bytes, step, part, part_bytes, part_step, item, inner_byte, pieces,
    keyed_hash, keyed_values, adds_value, values_kind,
    -- Behind history that the provider holds, the hashes cover its id, and so never repeat.
    CASE WHEN follows_held_history THEN keyed_hash ELSE short_hash(hash(
        service, part, part_bytes, part_step, inner_byte > 0, tool_squares, pieces_name,
        -- With no pieces, a position inside a block has only its offset, which every long text has.
        CASE WHEN inner_byte = 0 THEN earlier_name WHEN pieces = 0 THEN stratum ELSE 0 END
    )) END AS size_name,
    CASE WHEN part = 'tools' THEN coalesce(tool_sequence, short_hash(hash(all_earlier_name))) END AS order_name,
    has_breakpoint_flag(flags) AS is_marked,
    has_long_ttl_flag(flags) AS asks_long_ttl,
    flags & 4 <> 0 AS is_implicit_breakpoint,
    flags & 1024 <> 0 AS in_opening,
    flags & 16 <> 0 AS is_last_block,
    flags & 64 <> 0 AS is_before_last_message,
    flags & 128 <> 0 AS was_last_block,
    flags & 512 <> 0 AS was_before_last_message
FROM summed
