-- Question: What do sizes alone say about each piece?
-- Row: a piece of a call under one of several keys. `common_hash` stands in for its hash.
-- Key: call_number, number
WITH spread AS (
    SELECT
        c.call_number, c.stratum, c.key_id, c.piece_sizes,
        generate_subscripts(c.piece_hashes, 1) AS number,
        unnest(c.piece_hashes) AS keyed_hash,
        unnest(c.piece_places) AS place
    FROM mixed_key_calls AS c
),

-- One size recurs by chance, and two in a row seldom do.
paired AS (
    SELECT
        call_number, stratum, key_id, number, keyed_hash, place,
        piece_sizes[number] AS bytes,
        short_hash(hash('before', bytes, coalesce(piece_sizes[number - 1], 0))) AS with_previous,
        short_hash(hash('after', bytes, coalesce(piece_sizes[number + 1], 0))) AS with_next
    FROM spread
),

-- Fixed text may border on text that varies, so a piece is named with its steadier neighbour.
named AS (
    SELECT
        call_number, stratum, key_id, number, keyed_hash, place, bytes,
        CASE
            WHEN count(*) OVER (PARTITION BY stratum, with_next) > count(*) OVER (PARTITION BY stratum, with_previous)
                THEN with_next
            ELSE with_previous
        END AS size_name
    FROM paired
),

names AS (
    SELECT stratum, size_name, sum(hashes - 1) > sum(pieces - 1) / 2 AS is_ambiguous
    FROM (
        SELECT stratum, size_name, count(DISTINCT keyed_hash) AS hashes, count(*) AS pieces
        FROM named
        GROUP BY stratum, size_name, key_id
    ) AS by_key
    GROUP BY stratum, size_name
)

SELECT
    p.call_number, p.number, p.bytes,
    section_of(p.place) AS section, item_of(p.place) AS item, block_of(p.place) AS block, byte_of(p.place) AS from_byte,
    CASE WHEN n.is_ambiguous THEN p.keyed_hash ELSE p.size_name END AS common_hash
FROM named AS p
INNER JOIN names AS n ON p.stratum = n.stratum AND p.size_name = n.size_name
