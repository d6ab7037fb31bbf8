-- Question: Which spans share a response id, within one service or one trace, and are one call?
-- Row: One span in one scope, with the lowest key among the spans that it matches there.
--
-- Some servers give every response the same id. Where one source has used an id twice, it proves nothing
-- alone: the spans must also overlap in time and agree on the input, and then they pair up in order.
-- A series is the spans of one id with no long pause between them, and a burst those that overlap in time.
WITH identified AS (
    SELECT call_key, response_id, trace_id, source, start_us, input_tokens, output_tokens,
        operation = 'poll' AS is_poll,
        -- These sources describe each exchange exactly once.
        source IN ('otel_cache', 'exchange_log', 'usage_table') AS is_exchange,
        start_us + coalesce(duration_us, {assumed_duration_us}) AS end_us,
        -- A worker in another service may collect a background response.
        CASE WHEN operation = 'poll'
            THEN min(CASE WHEN operation <> 'poll' THEN service END) OVER (PARTITION BY response_id)
            ELSE service
        END AS calling_service
    FROM _sent_once
    WHERE response_id <> '' AND operation IN ('inference', 'poll')
),

scoped AS (
    SELECT *, 'service ' || coalesce(calling_service, '') AS scope FROM identified
    UNION ALL
    SELECT *, 'trace ' || trace_id AS scope FROM identified WHERE trace_id <> ''
),

with_pauses AS (
    SELECT *,
        start_us - lag(start_us) OVER in_time > CASE WHEN is_poll THEN {horizon_us} ELSE {same_response_us} END
            AS starts_series,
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
        sum(CASE WHEN is_poll THEN 0 ELSE 1 END) OVER (PARTITION BY response_id, scope, series, source) AS uses,
        dense_rank() OVER (
            PARTITION BY response_id, scope, burst, input_tokens, source
            ORDER BY output_tokens, CASE WHEN is_exchange THEN start_us END,
                CASE WHEN is_exchange THEN call_key END
        ) AS pair_number
    FROM numbered
),

with_reuse AS (
    SELECT *, max(uses) OVER (PARTITION BY response_id, scope, series) > 1 AS is_id_reused
    FROM with_uses
)

SELECT call_key,
    scope LIKE 'trace %' AS by_trace,
    CASE WHEN is_id_reused
        THEN min(call_key) OVER (PARTITION BY response_id, scope, burst, input_tokens, pair_number)
        ELSE min(call_key) OVER (PARTITION BY response_id, scope, series)
    END AS match_key
FROM with_reuse
