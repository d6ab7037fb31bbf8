-- Question: How did each service's hit rate move between its first call and its last?
-- Row: A service and one of 60 equal slices of its own active time. Slices without usage are left out.
-- Key: service, slice_number
WITH periods AS (
    SELECT service, min(start_us) AS first_us, max(start_us) - min(start_us) + 1 AS length_us
    FROM counted_calls
    GROUP BY service
)

SELECT
    c.service AS service,
    floor((c.start_us - s.first_us) * 60 / s.length_us) AS slice_number,
    (min(c.start_us) + max(c.start_us)) / 2 AS time_us,
    sum(c.cache_read_tokens) / sum(c.input_tokens) AS hit_rate
FROM counted_calls AS c
INNER JOIN periods AS s ON c.service = s.service
WHERE c.has_usage AND c.input_tokens > 0
GROUP BY 1, 2
ORDER BY 1, 2
