-- Question: Which system texts come in several orders, as rules from a set do?
-- Row: such a text, named by its stratum and its hash in any order.
-- Key: shuffled_system
--
-- That hash is only of a length and a sum of bytes. Some of many texts agree in both by chance, but not most of those
-- that have one length.
WITH sums AS (
    SELECT stratum, system_unordered_hash, head_bytes - tools_bytes AS bytes, count(DISTINCT system_hash) AS variants
    FROM replayed_calls
    WHERE system_unordered_hash <> 0
    GROUP BY stratum, system_unordered_hash, bytes
)

SELECT DISTINCT stratum + system_unordered_hash AS shuffled_system
FROM sums
QUALIFY variants >= getvariable('text_min_variants')
    AND variants > sum(variants) OVER (PARTITION BY stratum, bytes) / 2
