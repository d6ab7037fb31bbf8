-- Question: How long is a prefix that no usage reports, as before anything was ever cached?
-- Row: a workload and a prefix that several of its calls share. They differ only in the rest of the prompt, so
--   a line through their totals gives the density of the rest, and with it the prefix's own length.
-- Key: workload, masked_prefix
-- Kept as: view
WITH rests AS (
    SELECT
        t.workload, e.repeated_prefix, t.total_tokens,
        e.end_bytes - e.repeated_bytes AS rest_bytes,
        e.repeated_bytes / e.end_bytes AS prefix_share
    FROM prompt_ends AS e
    INNER JOIN traffic AS t ON e.call_number = t.call_number
    WHERE t.is_one_pass AND NOT t.has_held_history AND e.repeated_bytes < e.end_bytes
),

prefixes AS (
    SELECT
        workload, repeated_prefix,
        count(*) AS calls,
        avg(rest_bytes) AS mean_rest_bytes,
        min(rest_bytes) AS least_rest_bytes,
        avg(prefix_share) AS mean_prefix_share,
        avg(total_tokens) AS mean_tokens,
        var_pop(rest_bytes) * count(*) AS bytes_squares,
        covar_pop(rest_bytes, total_tokens) * count(*) AS products,
        var_pop(total_tokens) * count(*) AS tokens_squares
    FROM rests
    GROUP BY workload, repeated_prefix
    HAVING count(*) > 1
),

-- One slope for the whole workload, by least squares.
fits AS (
    SELECT
        workload,
        sum(products) / sum(bytes_squares) AS tokens_per_byte,
        sum(tokens_squares) - tokens_per_byte * sum(products) AS residual_squares,
        1 - residual_squares / sum(tokens_squares) AS r_squared,
        sqrt(greatest(residual_squares, 1) / (sum(calls - 1) - 1) / sum(bytes_squares)) AS slope_error,
        sqrt(sum(bytes_squares) / sum(calls * mean_rest_bytes * mean_rest_bytes)) AS rest_spread
    FROM prefixes
    GROUP BY workload
    HAVING sum(bytes_squares) > 0 AND sum(tokens_squares) > 0 AND sum(calls - 1) >= getvariable('fit_min_repeats')
)

SELECT
    p.workload,
    p.repeated_prefix AS masked_prefix,
    p.mean_tokens - f.tokens_per_byte * p.mean_rest_bytes AS tokens,
    getvariable('fit_standard_errors') * f.slope_error * p.mean_rest_bytes + getvariable('framing_tokens')
        -- Only the part whose length varies was measured: what every call holds may be of another density.
        + (getvariable('max_density_ratio') - 1) * least(
            f.tokens_per_byte * p.least_rest_bytes, p.mean_tokens * p.mean_prefix_share * (1 - p.mean_prefix_share)
        ) AS tolerance
FROM prefixes AS p
INNER JOIN fits AS f ON p.workload = f.workload
WHERE p.mean_tokens > f.tokens_per_byte * p.mean_rest_bytes
    AND f.slope_error < getvariable('fit_max_slope_error') * f.tokens_per_byte
    -- Where the lengths hardly differ, the line is followed far beyond them, and must fit almost perfectly.
    AND f.r_squared >= CASE
        WHEN f.rest_spread >= getvariable('fit_wide_spread') THEN getvariable('fit_min_r_squared')
        ELSE getvariable('fit_narrow_min_r_squared')
    END
