-- Question: What remains once resends are dropped? Where two sendings differ, the fuller one stays.
-- Row: One span.
--
-- The last keys prefer a sending that fills the columns added since the first release, and then one that
-- was read more fully, as a table is by a later version.
SELECT {columns}
FROM _spans
WHERE call_key IN (SELECT call_key FROM _related)
QUALIFY row_number() OVER (
    PARTITION BY call_key
    ORDER BY distance, input_tokens IS NULL, key_id IS NULL, truncated, sample_rate DESC NULLS LAST,
        output_tokens DESC NULLS LAST, start_us, source, {chosen_service_first}, service{then_added_columns},
        input_tokens DESC, cache_write_tokens DESC NULLS LAST, cache_write_long_tokens IS NULL, model IS NULL,
        response_id IS NULL, service_tier IS NULL, speed IS NULL, inference_geo IS NULL, sum_key
) = 1
