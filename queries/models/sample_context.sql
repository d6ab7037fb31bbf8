-- Question: Which other calls does the sample need, for its own calls to see the cache as it really was?
-- Row: the last call to send one of a run's prefixes before the run, or the first one after it.
-- Parameters: service, version, since_us, until_us, replay_limit
-- Kept as: view
WITH sent AS NOT MATERIALIZED (
    SELECT
        c.call_key AS call_key, c.start_us, c.stratum, r.in_sample, r.segment,
        unnest(list_concat(c.point_stable, [
            -- The head as the provider saw it, and the links between turns.
            c.exact_head_hash + c.partition_hash + c.message_settings
                + CAST(hash(coalesce(c.host, ''), coalesce(c.region, ''), coalesce(c.workspace, '')) >> 16 AS BIGINT),
            c.turn_hash,
            coalesce(c.previous_turn_hash, c.conversation_hash, c.turn_hash),
            CAST(hash(coalesce(c.response_id, c.span_id)) >> 16 AS BIGINT),
            CAST(hash(coalesce(c.previous_response_id, c.span_id)) >> 16 AS BIGINT)
        ])) AS prefix
    FROM nearby_calls AS c
    INNER JOIN runs AS r ON c.call_key = r.call_key
    WHERE c.key_id IS NOT NULL
),

by_segment AS (
    SELECT
        prefix + stratum AS name, segment, in_sample,
        arg_min(call_key, start_us) AS first_call,
        arg_max(call_key, start_us) AS last_call
    FROM sent
    WHERE prefix IN (SELECT prefix FROM sent WHERE in_sample)
    GROUP BY name, segment, in_sample
),

neighbours AS (
    SELECT
        in_sample,
        lag(last_call) OVER (PARTITION BY name ORDER BY segment) AS call_before,
        lead(first_call) OVER (PARTITION BY name ORDER BY segment) AS call_after
    FROM by_segment
)

SELECT DISTINCT call_key
FROM (
    SELECT unnest([coalesce(call_before, -1), coalesce(call_after, -1)]) AS call_key FROM neighbours WHERE in_sample
) AS found
