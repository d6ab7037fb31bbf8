-- Question: Which spans share a response id, and are one call?
-- Row: One span in one scope, with the lowest key among the spans that it matches there.
--
-- The scopes are a service and a trace. All services are one scope for a provider's id whose rows agree in their
-- counts, unless a source has it under several: a log that is imported under two services gives other calls.
-- Different logs share a source. Their rows differ in their times, or in being LiteLLM's, which lie further from the
-- wire, or Bedrock's, whose ids need no key. Times tell only where the ids vary, and so are no server's constant.
-- Some servers give every response the same id. Where one source has used an id twice, it proves nothing
-- alone: the spans must also overlap in time and agree on the input, and then they pair up in order.
-- Files are the exception, since a call may be exported twice or logged as it streams: rows that agree are copies
-- if the id is as long as a provider's and their file has other ids too. With only one of the two, a few rows are.
-- A series is the spans of one id with no long pause between them, and a burst those that overlap in time.
WITH identified AS (
    SELECT span.call_key AS call_key, coalesce(line.line_key, span.call_key) AS line_key,
        response_id, trace_id, source, start_us, input_tokens, cache_read_tokens, output_tokens, route, turn_hash,
        id_key, response_ids_vary,
        response_ids_vary AND length(response_id) >= {provider_id_length} AS is_provider_id,
        operation = 'poll' AS is_poll,
        -- These sources describe each exchange exactly once.
        source IN ('otel_cache', {file_sources}) AS is_exchange,
        start_us + coalesce(duration_us, {assumed_duration_us}) AS end_us,
        -- A worker in another service may collect a background response.
        CASE WHEN operation = 'poll'
            THEN min(CASE WHEN operation <> 'poll' THEN service END) OVER (PARTITION BY response_id)
            ELSE service
        END AS calling_service,
        -- A framework's zero may be a placeholder.
        CASE WHEN distance <= 0 OR cache_read_tokens > 0 THEN cache_read_tokens END AS sure_read,
        source = 'session_file' OR min(coalesce(service, '')) OVER by_source = max(coalesce(service, '')) OVER by_source
            OR (response_ids_vary AND min(coalesce(service, '')) OVER by_row = max(coalesce(service, '')) OVER by_row)
            AS has_one_service
    FROM _sent_once AS span
    LEFT JOIN _same_line AS line ON line.call_key = span.call_key
    WHERE response_id <> '' AND operation IN ('inference', 'poll')
    WINDOW by_source AS (PARTITION BY response_id, source, {kind_of_log}),
        by_row AS (PARTITION BY response_id, source, {kind_of_log}, start_us, coalesce(duration_us, -1))
),

with_reach AS (
    SELECT *,
        length(response_id) >= {provider_id_length}
            AND min(CASE WHEN has_one_service THEN 1 ELSE 0 END) OVER of_id = 1
            AND min(input_tokens) OVER of_id = max(input_tokens) OVER of_id
            AND coalesce(min(sure_read) OVER of_id = max(sure_read) OVER of_id, true)
            AND coalesce(min(output_tokens) OVER of_id = max(output_tokens) OVER of_id, true) AS crosses_services
    FROM identified
    WINDOW of_id AS (PARTITION BY response_id)
),

scoped AS (
    SELECT *, CASE WHEN crosses_services THEN 'all' ELSE 'service ' || coalesce(calling_service, '') END AS scope
    FROM with_reach
    UNION ALL
    SELECT *, 'trace ' || trace_id AS scope FROM with_reach WHERE trace_id <> ''
),

with_pauses AS (
    SELECT *,
        start_us - lag(start_us) OVER in_time > CASE
            -- A file may give its times in another zone.
            WHEN is_poll OR is_provider_id OR lag(is_provider_id) OVER in_time THEN {horizon_us}
            ELSE {same_response_us}
        END AS starts_series,
        start_us >= max(end_us) OVER (in_time ROWS BETWEEN UNBOUNDED PRECEDING AND 1 PRECEDING)
            AND start_us > lag(start_us) OVER in_time AS starts_burst
    FROM scoped
    WINDOW in_time AS (PARTITION BY response_id, scope ORDER BY start_us, call_key)
),

numbered AS (
    SELECT *,
        sum(CASE WHEN starts_series THEN 1 ELSE 0 END) OVER so_far AS series,
        sum(CASE WHEN starts_burst THEN 1 ELSE 0 END) OVER so_far AS burst
    FROM with_pauses
    WINDOW so_far AS (
        PARTITION BY response_id, scope ORDER BY start_us, call_key
        ROWS BETWEEN UNBOUNDED PRECEDING AND CURRENT ROW
    )
),

with_uses AS (
    SELECT *,
        sum(CASE WHEN is_poll OR line_key <> call_key THEN 0 ELSE 1 END) OVER in_source AS uses,
        max(start_us) OVER in_source - min(start_us) OVER in_source AS spread_us,
        max(CASE WHEN response_ids_vary THEN 1 ELSE 0 END) OVER in_source = 1 AS has_other_ids,
        coalesce(min(input_tokens) OVER in_source = max(input_tokens) OVER in_source, true)
            AND coalesce(min(cache_read_tokens) OVER in_source = max(cache_read_tokens) OVER in_source, true)
            AS counts_agree,
        coalesce(min(route) OVER in_source = max(route) OVER in_source, true)
            AND coalesce(min(turn_hash) OVER under_key = max(turn_hash) OVER under_key, true) AS requests_agree,
        dense_rank() OVER (
            PARTITION BY response_id, scope, burst, input_tokens, source
            ORDER BY output_tokens, CASE WHEN is_exchange THEN start_us END,
                CASE WHEN is_exchange THEN line_key END
        ) AS pair_number
    FROM numbered
    WINDOW in_source AS (PARTITION BY response_id, scope, series, source),
        under_key AS (PARTITION BY response_id, scope, series, source, id_key)
),

with_copies AS (
    SELECT *,
        source IN ({file_sources}) AND CASE
            WHEN length(response_id) >= {provider_id_length} AND has_other_ids THEN counts_agree OR spread_us = 0
            WHEN length(response_id) >= {provider_id_length}
                THEN counts_agree AND spread_us <= {longest_call_us} AND uses <= {most_exports}
            ELSE has_other_ids AND counts_agree AND requests_agree AND uses <= {most_short_id_rows}
                AND spread_us <= CASE WHEN source = 'usage_table' THEN {short_id_spread_us} ELSE 0 END
        END AS are_copies
    FROM with_uses
),

with_reuse AS (
    SELECT *, max(CASE WHEN are_copies THEN 1 ELSE uses END) OVER (PARTITION BY response_id, scope, series) > 1
        AS is_id_reused
    FROM with_copies
)

SELECT call_key,
    scope LIKE 'trace %' AS by_trace,
    CASE WHEN is_id_reused
        THEN min(call_key) OVER (PARTITION BY response_id, scope, burst, input_tokens, pair_number)
        ELSE min(call_key) OVER (PARTITION BY response_id, scope, series)
    END AS match_key
FROM with_reuse
