-- Question: Which other calls does the sample need, for its own calls to see the cache as it really was?
-- Row: the last call to send one of a run's hashes before the run, or the first one after it.
-- Key: call_key
-- Kept as: view
WITH calls AS NOT MATERIALIZED (
    SELECT
        r.stratum, r.in_sample, r.stretch,
        -- One number names the call and orders its stratum, which halves the work below.
        r.stratum + r.number_in_stratum AS sender,
        c.point_stable, c.point_bytes, c.point_flags, c.response_id, c.previous_response_id,
        [
            -- Any call and any with this system text, whose prefix a repair may make the same.
            r.stratum,
            coalesce(c.system_hash, r.stratum),
            -- The head as the provider saw it.
            c.exact_head_hash + c.message_settings
                + cache_scope(c.host, c.region, c.workspace, c.upstream, c.account, c.partition_hash),
            -- The links between turns.
            c.turn_hash,
            c.first_block_hash + c.message_count,
            c.first_block_hash + c.previous_message_count,
            coalesce(c.previous_turn_hash, c.conversation_hash)
        ] AS other_hashes
    FROM stored_calls AS c
    INNER JOIN sample_runs AS r ON c.call_key = r.call_key
    WHERE c.key_id IS NOT NULL
),

-- Where keys differ, sizes stand in: the head's, and the history's so far together with the first message's.
sizes AS NOT MATERIALIZED (
    SELECT
        stratum, in_sample, stretch, sender,
        head_bytes_of(point_bytes, point_flags) AS head_bytes,
        coalesce(opening_bytes_of(point_bytes, point_flags), 0) AS opening_bytes,
        unnest(point_bytes) AS bytes
    FROM calls
    WHERE stratum IN (SELECT stratum FROM strata WHERE has_several_keys)
),

-- Apart, so that sizes and ids are read only for the strata that need them.
sent AS NOT MATERIALIZED (
    SELECT
        in_sample, stretch, sender,
        stratum + unnest(CASE
            WHEN stratum IN (SELECT stratum FROM strata WHERE has_several_keys) THEN other_hashes
            ELSE list_concat(other_hashes, point_stable)
        END) AS sent_hash
    FROM calls
    UNION ALL
    SELECT
        in_sample, stretch, sender,
        stratum + CASE
            WHEN bytes = head_bytes THEN bytes ELSE short_hash(hash(bytes - head_bytes, opening_bytes - head_bytes))
        END
    FROM sizes
    WHERE bytes >= head_bytes
    UNION ALL
    SELECT in_sample, stretch, sender, stratum + short_hash(hash(response))
    FROM (
        SELECT stratum, in_sample, stretch, sender, unnest([response_id, previous_response_id]) AS response
        FROM calls
        WHERE stratum IN (SELECT stratum FROM strata WHERE names_responses)
    ) AS named
    WHERE response IS NOT NULL
),

senders AS (
    SELECT sent_hash, in_sample, min(sender) AS first_sender, max(sender) AS last_sender
    FROM sent
    WHERE sent_hash IN (SELECT sent_hash FROM sent WHERE in_sample)
    GROUP BY sent_hash, stretch, in_sample
),

neighbours AS (
    SELECT lag(last_sender) OVER in_time AS sender_before, lead(first_sender) OVER in_time AS sender_after
    FROM senders
    WINDOW in_time AS (PARTITION BY sent_hash ORDER BY first_sender)
    QUALIFY in_sample
)

SELECT call_key
FROM sample_runs
WHERE stratum + number_in_stratum IN (SELECT unnest([sender_before, sender_after]) FROM neighbours)
