-- Question: How long ago was each prefix last sent, and how soon is it sent again?
-- Row: a position in a call's prompt. Ages and waits are in seconds, and NULL where there is no such call.
-- Parameters: service, since_us, until_us
WITH census AS (
    SELECT
        content_hash,
        min(exact_hash) <> max(exact_hash) AS varies,
        min(service_id) <> max(service_id) AS between_services,
        min(CASE WHEN marked THEN start_us END) AS first_marked_us
    FROM points
    GROUP BY content_hash
    HAVING count(*) > 1
),

counted AS (
    SELECT
        p.*, census.varies,
        coalesce(census.between_services, FALSE) AS shared_outside,
        coalesce(census.first_marked_us <= p.start_us, FALSE) AS marked_before
    FROM points AS p
    LEFT JOIN census ON p.content_hash = census.content_hash
),

-- Sorting is the cost here, so a prefix gets only the windows that can differ for it.
aged AS (
    SELECT
        *,
        start_us - lag(start_us) OVER by_exact AS exact_us,
        start_us - lag(start_us) OVER by_exact AS sorted_us,
        start_us - lag(start_us) OVER by_exact AS stable_us,
        lead(start_us) OVER by_exact - start_us AS exact_wait_us,
        lead(start_us) OVER by_exact - start_us AS stable_wait_us,
        CAST(NULL AS BIGINT) AS similar_call
    FROM counted
    WHERE NOT varies
    WINDOW by_exact AS (PARTITION BY exact_hash ORDER BY start_us, call_key)
    UNION ALL
    SELECT
        *,
        start_us - lag(start_us) OVER by_exact,
        -- A service shares exact prefixes with others, but a value that differs from theirs is no fault.
        start_us - greatest(lag(start_us) OVER by_sorted, lag(start_us) OVER by_exact),
        start_us - greatest(lag(start_us) OVER by_stable, lag(start_us) OVER by_exact),
        lead(start_us) OVER by_exact - start_us,
        lead(start_us) OVER by_stable - start_us,
        lag(call_key) OVER (PARTITION BY content_hash + route_id ORDER BY start_us, call_key)
    FROM counted
    WHERE varies
    WINDOW
        by_exact AS (PARTITION BY exact_hash ORDER BY start_us, call_key),
        by_sorted AS (PARTITION BY sorted_hash + service_id ORDER BY start_us, call_key),
        by_stable AS (PARTITION BY stable_hash + service_id ORDER BY start_us, call_key)
    UNION ALL
    SELECT *, NULL, NULL, NULL, NULL, NULL, NULL
    FROM counted
    WHERE varies IS NULL
)

SELECT
    call_key, place, flags, bytes, step, marked, marked_before, adds_value, stable_hash, exact_hash, shared_outside,
    asks_long, ends_head, ends_prompt, ends_previous_turn, in_opening,
    CAST(exact_us / 1e6 AS FLOAT) AS exact_age,
    CAST(sorted_us / 1e6 AS FLOAT) AS sorted_age,
    CAST(stable_us / 1e6 AS FLOAT) AS stable_age,
    CAST(exact_wait_us / 1e6 AS FLOAT) AS exact_wait,
    CAST(stable_wait_us / 1e6 AS FLOAT) AS stable_wait,
    similar_call
FROM aged
