-- Question: Which copy of a call is best for its identity, for its service, for its usage and for its fingerprint?
-- Row: One span, with its rank among the copies for each.
WITH grouped AS (
    SELECT linked.call_key AS call_key, coalesce(paired.joined_key, linked.group_key) AS group_key, is_wrapper
    FROM _groups AS linked
    LEFT JOIN _same_counts AS paired ON paired.group_key = linked.group_key
),

ranked AS (
    SELECT span.call_key AS call_key,
        grouped.group_key AS group_key,
        count(*) OVER (PARTITION BY grouped.group_key) AS group_size,
        first_value(span.service) OVER (
            PARTITION BY grouped.group_key
            ORDER BY {chosen_service_first}, span.operation = 'poll', span.distance, grouped.is_wrapper, {is_event},
                span.source DESC, span.service
        ) AS call_service,
        row_number() OVER (
            PARTITION BY grouped.group_key
            ORDER BY span.operation = 'poll', span.distance, grouped.is_wrapper, {is_event}, span.source DESC,
                span.id_key IS NOT NULL, span.start_us, span.call_key
        ) AS copy_rank,
        row_number() OVER (
            PARTITION BY grouped.group_key
            ORDER BY coalesce(span.input_tokens, 0) = 0, span.input_tokens IS NULL, span.distance > 0,
                -- A period's sum only grows.
                CASE WHEN span.sum_key IS NOT NULL THEN span.input_tokens END DESC NULLS LAST,
                -- Frameworks often report zero for cache counts that they never read.
                coalesce(span.cache_read_tokens, 0) + coalesce(span.cache_write_tokens, 0) = 0,
                span.distance, span.outcome <> 'complete', span.cache_read_tokens IS NULL,
                span.cache_write_tokens IS NULL, span.cache_write_long_tokens IS NULL,
                span.operation = 'poll', grouped.is_wrapper, span.output_tokens DESC NULLS LAST,
                span.id_key IS NULL, span.call_key
        ) AS usage_rank,
        row_number() OVER (
            PARTITION BY grouped.group_key
            -- Of a log imported under two keys, all calls take the same one, so that their prompts still match.
            ORDER BY span.approximate NULLS LAST, span.distance, span.source DESC, span.encoding DESC NULLS LAST,
                span.key_id, span.call_key
        ) AS fingerprint_rank
    FROM _sent_once AS span
    INNER JOIN grouped ON grouped.call_key = span.call_key
)

SELECT {columns}, group_key, group_size, copy_rank, usage_rank, fingerprint_rank, call_service, {is_agent} AS is_agent
FROM _sent_once
INNER JOIN ranked USING (call_key)
