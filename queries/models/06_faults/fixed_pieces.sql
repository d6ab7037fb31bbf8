-- Question: Which pieces of a varying part are fixed text?
-- Row: a piece of one of a sample of variants. A route may fill in several templates, each named by its most
--   widespread piece. A piece is fixed if enough of its template's variants have it. Template 0 has no fixed text.
-- Key: stratum, part, variant, piece_number
-- Only if: SELECT 1 FROM varying_parts LIMIT 1
-- Otherwise: SELECT stratum, part, variant, bytes AS piece_number, bytes AS piece_hash, bytes, part AS section,
--   bytes AS item, bytes AS block, bytes AS from_byte, variant AS template, FALSE AS is_fixed FROM varying_parts
WITH pieces AS (
    SELECT
        stratum, part, variant, piece_number, piece_hash, bytes, section, item, block, from_byte,
        max(variant_number) OVER (PARTITION BY stratum, part) AS part_variants
    FROM variant_pieces
    WHERE variant_number <= getvariable('text_sample_variants')
),

widespread AS (
    SELECT stratum, part, piece_hash, count(DISTINCT variant) AS variants
    FROM pieces
    WHERE bytes >= getvariable('template_min_bytes')
    GROUP BY stratum, part, piece_hash
    HAVING variants >= getvariable('text_min_variants')
        AND variants / max(part_variants) >= getvariable('template_min_share')
),

templates AS (
    SELECT p.stratum, p.part, p.variant, arg_max(p.piece_hash, (w.variants, p.piece_hash)) + 1 AS template
    FROM pieces AS p
    INNER JOIN widespread AS w ON p.stratum = w.stratum AND p.part = w.part AND p.piece_hash = w.piece_hash
    GROUP BY p.stratum, p.part, p.variant
),

grouped AS (
    SELECT p.* EXCLUDE (part_variants), coalesce(t.template, 0) AS template
    FROM pieces AS p
    LEFT JOIN templates AS t ON p.stratum = t.stratum AND p.part = t.part AND p.variant = t.variant
),

shares AS (
    SELECT
        stratum, part, template, piece_hash,
        count(DISTINCT variant) AS variants,
        max(count(DISTINCT variant)) OVER (PARTITION BY stratum, part, template) AS template_variants
    FROM grouped
    GROUP BY stratum, part, template, piece_hash
)

SELECT
    g.*,
    g.template > 0 AND s.variants > 1 AND s.variants / s.template_variants > getvariable('fixed_piece_min_share')
        AS is_fixed
FROM grouped AS g
INNER JOIN shares AS s
    ON g.stratum = s.stratum AND g.part = s.part AND g.template = s.template AND g.piece_hash = s.piece_hash
