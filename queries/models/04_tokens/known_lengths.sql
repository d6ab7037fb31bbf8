-- Question: For which prefixes is the length in tokens known, by the best evidence that there is?
-- Row: a prefix. `tolerance` is how many tokens the figure may be off by.
-- Key: masked_prefix
-- Kept as: view
WITH lengths AS (
    SELECT masked_prefix, evidence, tokens, CAST(tolerance AS DOUBLE) AS tolerance FROM reported_lengths
    UNION ALL
    SELECT masked_prefix, 'fit', tokens, tolerance FROM fitted_lengths
),

ranked AS (
    SELECT *, list_position(['write', 'long_write', 'total', 'read', 'fit'], evidence) AS preference FROM lengths
)

SELECT
    r.masked_prefix,
    arg_min(r.tokens, (r.preference, r.tolerance)) AS tokens,
    arg_min(r.tolerance, (r.preference, r.tolerance)) AS tolerance
FROM ranked AS r
GROUP BY r.masked_prefix
