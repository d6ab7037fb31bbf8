-- Question: Which other calls does the sample need, for its own calls to see the cache as it really was?
-- Row: the last call to send one of a run's hashes before the run, or the first one after it.
-- Key: call_key
-- Kept as: view
WITH sent AS NOT MATERIALIZED (
    SELECT
        c.call_key, c.start_us, c.stratum, r.sample_round, r.side,
        unnest(list_concat(c.point_stable, [
            -- The head as the provider saw it.
            c.exact_head_hash + c.message_settings + cache_scope(c.host, c.region, c.workspace, c.partition_hash),
            -- The links between turns.
            c.turn_hash,
            coalesce(c.previous_turn_hash, c.conversation_hash, c.turn_hash),
            short_hash(hash(coalesce(c.response_id, c.span_id))),
            short_hash(hash(coalesce(c.previous_response_id, c.span_id)))
        ])) AS sent_hash
    FROM nearby_calls AS c
    INNER JOIN sample_runs AS r ON c.call_key = r.call_key
    WHERE c.key_id IS NOT NULL
),

senders AS (
    SELECT
        stratum, sent_hash, sample_round, side,
        arg_min(call_key, start_us) AS first_key,
        arg_max(call_key, start_us) AS last_key
    FROM sent
    WHERE sent_hash IN (SELECT sent_hash FROM sent WHERE side = 0)
    GROUP BY stratum, sent_hash, sample_round, side
),

neighbours AS (
    SELECT lag(last_key) OVER in_time AS key_before, lead(first_key) OVER in_time AS key_after
    FROM senders
    WINDOW in_time AS (PARTITION BY stratum, sent_hash ORDER BY sample_round, side)
    QUALIFY side = 0
)

SELECT DISTINCT call_key
FROM (SELECT unnest([key_before, key_after]) AS call_key FROM neighbours) AS either
WHERE call_key IS NOT NULL
