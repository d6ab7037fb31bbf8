-- Question: Where does each sampled variant vary, and how much fixed text stands behind that?
-- Row: a run of varying pieces within one block. The fixed piece that follows it names it from variant to variant.
-- Key: stratum, part, variant, first_piece
WITH pieces AS (
    SELECT
        stratum, part, variant, template, piece_number, bytes, section, item, block, from_byte, is_fixed,
        sum(CASE WHEN is_fixed THEN bytes ELSE 0 END) OVER from_the_end AS fixed_bytes_behind,
        last_value(CASE WHEN is_fixed THEN piece_hash END IGNORE NULLS) OVER from_the_end AS next_fixed_hash,
        sum(bytes) OVER (PARTITION BY stratum, part, variant, section, item, block) AS block_bytes,
        avg(CASE WHEN is_fixed THEN bytes END) OVER (PARTITION BY stratum, part, variant) AS fixed_piece_bytes
    FROM fixed_pieces
    WINDOW from_the_end AS (
        PARTITION BY stratum, part, variant ORDER BY piece_number DESC ROWS BETWEEN UNBOUNDED PRECEDING AND CURRENT ROW
    )
),

runs AS (
    SELECT
        p.stratum, p.part, p.variant, p.template, p.section, p.item, p.block, p.fixed_bytes_behind,
        min(p.piece_number) AS first_piece,
        coalesce(max(p.next_fixed_hash), 0) AS next_fixed_hash,
        min(p.from_byte) AS from_byte,
        max(p.from_byte + p.bytes) AS to_byte,
        max(p.block_bytes) AS block_bytes,
        -- A piece that holds the edge of the varying text is half fixed on average, if it is of a usual length.
        least(arg_min(p.bytes, p.piece_number), coalesce(max(p.fixed_piece_bytes), 0)) / 2 AS fixed_at_start,
        least(arg_max(p.bytes, p.piece_number), coalesce(max(p.fixed_piece_bytes), 0)) / 2 AS fixed_at_end
    FROM pieces AS p
    WHERE NOT p.is_fixed
    GROUP BY p.stratum, p.part, p.variant, p.template, p.section, p.item, p.block, p.fixed_bytes_behind
)

SELECT
    * EXCLUDE (block_bytes, fixed_at_start, fixed_at_end),
    from_byte > 0 OR to_byte < block_bytes AS shares_its_block,
    greatest(
        to_byte - from_byte - CASE WHEN from_byte > 0 THEN fixed_at_start ELSE 0 END
            - CASE WHEN to_byte < block_bytes THEN fixed_at_end ELSE 0 END,
        (to_byte - from_byte) / 2
    ) AS varying_bytes
FROM runs
