-- Question: Which system texts come in several orders, as rules from a set do?
-- Row: such a text, named by its stratum and its hash in any order.
-- Key: shuffled_system
SELECT stratum + system_unordered_hash AS shuffled_system
FROM replayed_calls
WHERE system_unordered_hash <> 0
GROUP BY stratum, system_unordered_hash
HAVING count(DISTINCT system_hash) >= getvariable('text_min_variants')
