-- Question: How long ago was each prefix last sent, and how soon is it sent again?
-- Row: a kept position. Times are NULL where there is no such call.
-- Key: call_number, bytes
WITH sent AS NOT MATERIALIZED (
    SELECT
        p.call_number, p.bytes, p.prefix, p.prefix - p.order_hash AS sorted_prefix, p.masked_prefix, p.content_hash,
        p.is_breakpoint, t.start_s, t.ready_s, t.service_id, t.route_id
    FROM kept_positions AS p
    INNER JOIN traffic AS t ON p.call_number = t.call_number
),

contents AS (
    SELECT
        content_hash,
        min(prefix) <> max(prefix) AS varies,
        min(service_id) <> max(service_id) AS is_shared_between_services,
        min(CASE WHEN is_breakpoint THEN start_s END) AS first_marked_s
    FROM sent
    GROUP BY content_hash
    HAVING count(*) > 1
),

exact_matches AS (
    SELECT
        s.call_number, s.bytes, c.is_shared_between_services,
        c.first_marked_s <= s.start_s AS was_marked,
        min(s.ready_s) OVER (PARTITION BY s.prefix) <= s.start_s AS was_written,
        s.start_s - lag(s.start_s) OVER same_prefix AS age_s,
        lead(s.start_s) OVER same_prefix - s.start_s AS until_next_s
    FROM sent AS s
    INNER JOIN contents AS c ON s.content_hash = c.content_hash
    WINDOW same_prefix AS (PARTITION BY s.prefix ORDER BY s.call_number)
),

-- Which of the looser names was sent before tells why the exact one was not. These stay within a service or
-- route, since a value that differs from another service's is no fault.
near_matches AS (
    SELECT
        call_number, bytes,
        start_s - lag(start_s) OVER (PARTITION BY sorted_prefix, service_id ORDER BY call_number) AS sorted_age_s,
        start_s - lag(start_s) OVER same_masked AS masked_age_s,
        lead(start_s) OVER same_masked - start_s AS masked_until_next_s,
        lag(call_number) OVER (PARTITION BY content_hash, route_id ORDER BY call_number) AS similar_call
    FROM sent
    WHERE content_hash IN (SELECT content_hash FROM contents WHERE varies)
    WINDOW same_masked AS (PARTITION BY masked_prefix, service_id ORDER BY call_number)
)

SELECT
    p.call_number, p.bytes, p.masked_prefix, p.is_breakpoint, p.asks_long_ttl, p.in_opening, p.is_last_block,
    e.age_s, e.until_next_s, e.was_written,
    least(e.age_s, n.sorted_age_s) AS sorted_age_s,
    least(e.age_s, n.masked_age_s) AS masked_age_s,
    least(e.until_next_s, n.masked_until_next_s) AS masked_until_next_s,
    n.similar_call,
    coalesce(e.was_marked, FALSE) AS was_marked,
    coalesce(e.is_shared_between_services, FALSE) AS is_shared_between_services
FROM kept_positions AS p
LEFT JOIN exact_matches AS e ON p.call_number = e.call_number AND p.bytes = e.bytes
LEFT JOIN near_matches AS n ON p.call_number = n.call_number AND p.bytes = n.bytes
