-- Question: How long ago was each prefix last sent, and is it sent again?
-- Row: a position in a call's prompt. An age is in seconds, and NULL for a prefix not seen before.
-- Parameters: service, since_us, until_us
WITH census AS (
    SELECT
        content_hash,
        min(exact_hash) <> max(exact_hash) AS varies,
        min(service_id) <> max(service_id) AS between_services
    FROM points
    GROUP BY content_hash
    HAVING count(*) > 1
),

counted AS (
    SELECT p.*, census.varies, coalesce(census.between_services, FALSE) AS shared_outside
    FROM points AS p
    LEFT JOIN census ON p.content_hash = census.content_hash
),

-- Sorting is the cost here, so a prefix gets only the windows that can differ for it.
aged AS (
    SELECT
        *,
        (start_us - lag(start_us) OVER by_exact) / 1e6 AS exact_age,
        (start_us - lag(start_us) OVER by_exact) / 1e6 AS sorted_age,
        (start_us - lag(start_us) OVER by_exact) / 1e6 AS stable_age,
        lead(start_us) OVER by_exact IS NOT NULL AS exact_again,
        lead(start_us) OVER by_exact IS NOT NULL AS stable_again,
        CAST(NULL AS BIGINT) AS similar_call
    FROM counted
    WHERE NOT varies
    WINDOW by_exact AS (PARTITION BY exact_hash ORDER BY start_us, call_key)
    UNION ALL
    SELECT
        *,
        (start_us - lag(start_us) OVER by_exact) / 1e6,
        (start_us - lag(start_us) OVER (PARTITION BY sorted_hash ORDER BY start_us, call_key)) / 1e6,
        (start_us - lag(start_us) OVER by_stable) / 1e6,
        lead(start_us) OVER by_exact IS NOT NULL,
        lead(start_us) OVER by_stable IS NOT NULL,
        lag(call_key) OVER (PARTITION BY content_hash + route_id ORDER BY start_us, call_key)
    FROM counted
    WHERE varies
    WINDOW
        by_exact AS (PARTITION BY exact_hash ORDER BY start_us, call_key),
        by_stable AS (PARTITION BY stable_hash ORDER BY start_us, call_key)
    UNION ALL
    SELECT *, NULL, NULL, NULL, FALSE, FALSE, NULL
    FROM counted
    WHERE varies IS NULL
)

SELECT
    call_key, workload, place, flags, bytes, step, marked, stable_hash, exact_hash, shared_outside,
    exact_age, sorted_age, stable_age, exact_again, stable_again, similar_call
FROM aged
