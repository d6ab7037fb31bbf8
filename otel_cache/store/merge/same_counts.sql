-- Question: Which of the groups describe one call, though no id links them?
-- Row: One group that might, with the lowest key among the groups of its call.
--
-- Log events, session files and coding agents' own spans are side records: they tell of a call that any other source
-- may have seen too. Groups with the same counts that lie close in time, a burst, pair up in order. So a burst has
-- as many calls as its fullest source saw, or as it has response ids. Only side records join a call in this way.
WITH counted AS (
    SELECT call_key, group_key, source, response_id, input_tokens, cache_read_tokens, output_tokens, distance,
        start_us, start_us + coalesce(duration_us, 0) + {side_record_lag_us} AS end_us,
        {is_side_record} AS is_side_record,
        -- Each of an agent's signals may name another service, so the agent stands in for it.
        CASE WHEN {is_agent} THEN client
            ELSE max(CASE WHEN {is_agent} THEN client END) OVER (PARTITION BY input_tokens, service)
        END AS agent,
        coalesce(service, '') AS service_name
    FROM _sent_once
    INNER JOIN _groups USING (call_key)
    WHERE {is_counted_call} AND input_tokens IN (SELECT input_tokens FROM _sent_once WHERE {is_side_record})
),

timed AS (SELECT *, hash(coalesce(agent, service_name), input_tokens) AS counts FROM counted),

{bursts},

-- The other counts tell calls apart where every row has them. A framework's read may be a placeholder.
compared AS (
    SELECT *,
        hash(
            counts, burst,
            CASE WHEN count(output_tokens) OVER in_burst = count(*) OVER in_burst THEN output_tokens ELSE 0 END,
            CASE WHEN agent IS NOT NULL AND count(cache_read_tokens) OVER in_burst = count(*) OVER in_burst
                THEN cache_read_tokens ELSE 0
            END
        ) AS all_counts
    FROM in_bursts
    WINDOW in_burst AS (PARTITION BY counts, burst)
),

-- One row stands for each group.
leaders AS (
    SELECT group_key, all_counts, source, end_us, output_tokens,
        NOT is_side_record AS is_direct,
        max(nullif(response_id, '')) OVER (PARTITION BY group_key) AS group_id
    FROM compared
    QUALIFY row_number() OVER (PARTITION BY group_key ORDER BY is_side_record, distance, call_key) = 1
),

-- Under two services, a side record and a direct one may share a response id and still be two groups.
identified AS (
    SELECT *,
        row_number() OVER (
            PARTITION BY all_counts, group_id, CASE WHEN is_direct THEN '' ELSE source END ORDER BY end_us, group_key
        ) AS use_of_id,
        max(CASE WHEN is_direct THEN 1 ELSE 0 END) OVER of_id AS is_direct_id,
        min(end_us) OVER of_id AS id_end_us,
        max(output_tokens) OVER of_id AS id_output_tokens,
        sum(CASE WHEN is_direct AND group_id IS NOT NULL THEN 1 ELSE 0 END) OVER (PARTITION BY all_counts) AS direct_ids
    FROM leaders
    WINDOW of_id AS (PARTITION BY all_counts, group_id)
),

-- How many of a source's rows already belong to a call with an id or a direct record.
placed AS (
    SELECT leader.all_counts AS all_counts, member.source AS source, count(DISTINCT leader.group_key) AS calls
    FROM leaders AS leader
    INNER JOIN counted AS member ON member.group_key = leader.group_key
    WHERE leader.is_direct OR leader.group_id IS NOT NULL
    GROUP BY 1, 2
),

numbered AS (
    SELECT group_key, all_counts,
        CASE
            WHEN group_id IS NOT NULL THEN dense_rank() OVER (
                PARTITION BY all_counts, group_id IS NULL
                ORDER BY is_direct_id DESC, id_output_tokens NULLS LAST, id_end_us, group_id, use_of_id
            )
            -- Direct records come after each other, so that two never join.
            WHEN is_direct THEN direct_ids + use_of_id
            ELSE coalesce(placed.calls, 0) + row_number() OVER (
                PARTITION BY all_counts, source, is_direct, group_id
                ORDER BY output_tokens NULLS LAST, end_us, group_key
            )
        END AS pair_number
    FROM identified
    LEFT JOIN placed USING (all_counts, source)
)

SELECT group_key, min(group_key) OVER (PARTITION BY all_counts, pair_number) AS joined_key
FROM numbered
