-- Question: Which calls are in the sample? It takes runs of consecutive calls, spread over the whole period.
-- Row: a call of a sampled stratum. Segments number the runs and the stretches between them, in time order.
-- Parameters: service, version, since_us, until_us, replay_limit
WITH numbered AS (
    SELECT
        c.call_key AS call_key, s.stride,
        (row_number() OVER (PARTITION BY s.stratum ORDER BY c.start_us, c.call_key) - 1) // s.run_length AS run
    FROM nearby_calls AS c
    INNER JOIN (SELECT * FROM strata WHERE stride > 1) AS s ON c.stratum = s.stratum
),

grouped AS (
    -- The run that is taken moves about within its group, so that no rhythm in the traffic can line up with it.
    SELECT
        call_key,
        run // stride AS run_group,
        run % stride - (run_group * run_group * 7919 + 4999) % 10007 % stride AS side
    FROM numbered
)

SELECT call_key, side = 0 AS in_sample, CAST(3 * run_group + sign(side) AS INTEGER) AS segment
FROM grouped
