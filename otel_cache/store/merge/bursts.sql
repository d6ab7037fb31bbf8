-- Two steps that other stages share. They number the bursts of `timed`: rows of equal `counts` that overlap in time.
with_pauses AS (
    SELECT *,
        start_us > max(end_us) OVER (
            PARTITION BY counts ORDER BY start_us, call_key ROWS BETWEEN UNBOUNDED PRECEDING AND 1 PRECEDING
        ) AS starts_burst
    FROM timed
),

in_bursts AS (
    SELECT *,
        sum(CASE WHEN starts_burst THEN 1 ELSE 0 END) OVER (
            PARTITION BY counts ORDER BY start_us, call_key ROWS BETWEEN UNBOUNDED PRECEDING AND CURRENT ROW
        ) AS burst
    FROM with_pauses
)
