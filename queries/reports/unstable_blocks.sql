-- Question: Where do values or text vary in each workload's opening, ahead of something that repeats?
-- Row: a workload and a place, in the prompt's order: a block with `values` that vary, the tools as a whole, a system
--   text whose `order` varies, or a run of `text` that most variants have, with its typical bytes and those of the
--   fixed text behind it.
WITH templates AS (
    SELECT DISTINCT t.workload, t.stratum, b.part, b.template
    FROM spoiled_blocks AS b
    INNER JOIN traffic AS t ON b.call_number = t.call_number
),

usual_runs AS (
    SELECT
        r.stratum, r.part, r.template, r.section, r.item, r.block, r.from_byte, r.to_byte, r.next_fixed_hash,
        r.varying_bytes, r.fixed_bytes_behind, r.shares_its_block,
        count(*) OVER (PARTITION BY r.stratum, r.part, r.template, r.next_fixed_hash) / v.variants AS share,
        count(DISTINCT r.variant) OVER (PARTITION BY r.stratum, r.part, r.template, r.section, r.item, r.block)
            / v.variants AS block_share
    FROM varying_runs AS r
    INNER JOIN (
        SELECT stratum, part, template, count(DISTINCT variant) AS variants
        FROM fixed_pieces
        GROUP BY stratum, part, template
    ) AS v ON r.stratum = v.stratum AND r.part = v.part AND r.template = v.template
),

text_places AS (
    SELECT
        t.workload, r.section, r.item, r.block, r.part,
        min(r.from_byte) AS from_byte,
        max(r.to_byte) AS to_byte,
        median(r.varying_bytes) AS varying_bytes,
        median(r.fixed_bytes_behind) AS spoiled_bytes
    FROM usual_runs AS r
    INNER JOIN templates AS t ON r.stratum = t.stratum AND r.part = t.part AND r.template = t.template
    -- A block that differs in only some variants is fixed text, cut in another way.
    WHERE r.share > getvariable('fixed_piece_min_share') AND r.block_share > 1 / 2
        -- A block of the first message behind all its fixed text is the question.
        AND (r.part = 'system' OR r.fixed_bytes_behind > 0 OR r.shares_its_block)
    GROUP BY t.workload, r.part, r.section, r.item, r.block, r.next_fixed_hash
),

-- Templates, and the ways in which a text was cut, show one place with different edges. A run that starts with an
-- earlier one, or lies mostly within it, is the same place.
compared AS (
    SELECT
        *,
        coalesce(
            from_byte = max(from_byte) OVER earlier OR (from_byte + to_byte) / 2 < max(to_byte) OVER earlier,
            FALSE
        ) AS is_same_place
    FROM text_places
    WINDOW earlier AS (
        PARTITION BY workload, section, item, block, part ORDER BY from_byte, to_byte
        ROWS BETWEEN UNBOUNDED PRECEDING AND 1 PRECEDING
    )
),

numbered AS (
    SELECT
        *,
        count(CASE WHEN NOT is_same_place THEN 1 END)
            OVER (PARTITION BY workload, section, item, block, part ORDER BY from_byte, to_byte) AS place_number
    FROM compared
),

places AS (
    SELECT
        p.workload, p.section, p.item, p.block, 'text' AS varies, p.part,
        min(p.from_byte) AS from_byte,
        max(p.to_byte) AS to_byte,
        CAST(round(min(p.varying_bytes)) AS BIGINT) AS varying_bytes,
        CAST(round(max(p.spoiled_bytes)) AS BIGINT) AS spoiled_bytes
    FROM numbered AS p
    GROUP BY p.workload, p.section, p.item, p.block, p.part, p.place_number
    UNION ALL
    SELECT workload, section, item, block, varies, NULL, from_byte, to_byte, NULL, NULL FROM unstable_places
    UNION ALL
    SELECT h.workload, h.section, h.item, h.block, 'values', NULL, NULL, NULL, NULL, NULL
    FROM hidden_values AS h
    LEFT JOIN unstable_places AS u
        ON h.workload = u.workload AND h.section = u.section AND h.item = u.item AND h.block = u.block
    WHERE u.workload IS NULL
)

SELECT
    workload, place_path(section, item) AS place, message_block(section, block) AS block, varies, from_byte, to_byte,
    part, varying_bytes, spoiled_bytes
FROM places AS p
ORDER BY workload, section_number(section), item, p.block, varies, from_byte, to_byte
