-- Question: Which calls of the sampled strata are replayed?
-- Row: a call of the sample, or one that gives it context and has no weight.
-- Key: call_key
-- Only if: SELECT 1 FROM strata WHERE stride > 1
-- Otherwise: SELECT CAST(0 AS BIGINT) AS call_key, FALSE AS in_sample, 0 AS fold,
--   1e0 AS call_weight, 1e0 AS token_weight, 1e0 AS billed_weight, 1e0 AS uncached_weight WHERE FALSE
SELECT
    r.call_key, r.in_sample,
    -- Interleaved parts of the sample show, by their spread, how far it may be off.
    r.sample_round % getvariable('sample_folds') AS fold,
    coalesce(w.call_weight, 0) AS call_weight,
    coalesce(w.token_weight, 0) AS token_weight,
    coalesce(w.billed_weight, 0) AS billed_weight,
    coalesce(w.uncached_weight, 0) AS uncached_weight
FROM sample_runs AS r
LEFT JOIN sample_weights AS w ON r.call_key = w.call_key
WHERE r.in_sample OR r.call_key IN (SELECT call_key FROM sample_context)
