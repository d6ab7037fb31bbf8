-- Question: In how many of a sample of a part's variants does each piece occur?
-- Row: a piece of a sampled variant. Only a widespread one can name a template.
-- Key: stratum, part, variant, piece_number
-- Only if: SELECT 1 FROM varying_parts LIMIT 1
-- Otherwise: SELECT stratum, part, variant, bytes AS piece_number, bytes AS piece_hash, bytes, part AS section,
--   bytes AS item, bytes AS block, bytes AS from_byte, bytes AS part_variants, bytes AS variants,
--   0e0 AS workload_share, FALSE AS is_widespread FROM varying_parts
WITH sampled AS (
    SELECT stratum, part, variant, variant_number, workload, piece_number, piece_hash, bytes, section, item, block, from_byte
    FROM variant_pieces
    WHERE variant_number <= getvariable('text_sample_variants')
),

parts AS (
    SELECT
        workload, part, count(DISTINCT variant) AS variants,
        max(max(variant_number)) OVER (PARTITION BY stratum, part) AS part_variants
    FROM sampled
    GROUP BY stratum, workload, part
),

-- A variant has one workload, so the counts of a route's workloads add up.
pieces AS (
    SELECT
        workload, part, piece_hash, count(DISTINCT variant) AS workload_variants,
        CAST(sum(count(DISTINCT variant)) OVER (PARTITION BY stratum, part, piece_hash) AS BIGINT) AS variants
    FROM sampled
    GROUP BY stratum, workload, part, piece_hash
)

SELECT
    s.stratum, s.part, s.variant, s.piece_number, s.piece_hash, s.bytes, s.section, s.item, s.block, s.from_byte,
    a.part_variants, p.variants,
    p.workload_variants / a.variants AS workload_share,
    p.variants >= getvariable('text_min_variants') AND s.bytes >= getvariable('template_min_bytes') AS is_widespread
FROM sampled AS s
INNER JOIN parts AS a ON s.workload = a.workload AND s.part = a.part
INNER JOIN pieces AS p ON s.workload = p.workload AND s.part = p.part AND s.piece_hash = p.piece_hash
