-- Question: Which of the groups describe one call, though no id links them?
-- Row: One group that might, with the lowest key among the groups of its call.
--
-- Log events, session files and coding agents' own spans are side records: they tell of a call that any other source,
-- a direct one, may have seen too. Groups that lie close in time, a burst, and look alike pair up in order. So there
-- are as many calls as the fullest source saw, or as there are response ids. Two direct records never join.
WITH counted AS (
    SELECT group_key, source, response_id, request_id, session_hash, input_tokens, cache_read_tokens, output_tokens,
        start_us, start_us + coalesce(duration_us, 0) + {side_record_lag_us} AS end_us,
        coalesce(service, '') AS service_name, {is_side_record} AS is_side_record,
        -- Each of an agent's signals may name another service, so the agent stands in for it.
        CASE WHEN {is_agent} THEN client
            ELSE max(CASE WHEN {is_agent} THEN client END) OVER (PARTITION BY input_tokens, service)
        END AS agent,
        -- A gateway may answer Claude Code with another maker's model, which only some of the signals name.
        CASE WHEN coalesce(client, '') <> 'claude_code' OR model LIKE '%claude%'
            THEN nullif(regexp_extract(lower(coalesce(request_model, model)), '({model_families})', 1), '')
        END AS model_family,
        -- Side records speak for their group, as they share a clock.
        row_number() OVER (PARTITION BY group_key ORDER BY NOT {is_side_record}, distance, call_key) AS voice
    FROM _sent_once
    INNER JOIN _groups USING (call_key)
    WHERE {is_counted_call} AND input_tokens IN (SELECT input_tokens FROM _sent_once WHERE {is_side_record})
),

timed AS (
    SELECT c.group_key AS call_key,
        arg_min(hash(coalesce(c.agent, c.service_name), c.input_tokens), c.voice) AS counts,
        arg_min(c.start_us, c.voice) AS start_us,
        arg_min(c.end_us, c.voice) AS end_us,
        min(CASE WHEN c.is_side_record THEN c.source ELSE '' END) AS side_source,
        max(nullif(c.response_id, '')) AS id,
        arg_min(c.output_tokens, c.voice) AS output,
        -- A framework's read may be a placeholder.
        arg_min(CASE WHEN c.agent IS NOT NULL THEN c.cache_read_tokens END, c.voice) AS read,
        arg_min(c.request_id, c.voice) AS request,
        arg_min(c.session_hash, c.voice) AS session,
        arg_min(c.model_family, c.voice) AS family
    FROM counted AS c
    GROUP BY c.group_key
),

{bursts},

-- A fact tells calls apart only where the whole burst has it.
compared AS (
    SELECT call_key AS group_key, side_source, side_source = '' AS is_direct, id, output, end_us,
        hash(
            counts, burst,
            CASE WHEN count(output) OVER in_burst = count(*) OVER in_burst THEN output ELSE 0 END,
            CASE WHEN count(read) OVER in_burst = count(*) OVER in_burst THEN read ELSE 0 END,
            -- Only the surest of these counts, as one session's signals may name a call's model differently.
            CASE count(*) OVER in_burst
                WHEN count(request) OVER in_burst THEN request
                WHEN count(session) OVER in_burst THEN session
                WHEN count(family) OVER in_burst THEN family
                ELSE ''
            END
        ) AS look
    FROM in_bursts
    WINDOW in_burst AS (PARTITION BY counts, burst)
),

-- A group with a response id or a direct record is an anchor: a call for sure. Two anchors are one call only
-- if different sources gave them one id, which was too short or too common to link them.
anchors AS (
    SELECT *,
        row_number() OVER (PARTITION BY look, id, side_source ORDER BY end_us, group_key) AS use_of_id,
        min(CASE WHEN is_direct THEN 0 ELSE 1 END) OVER of_call AS lacks_direct,
        max(output) OVER of_call AS call_output,
        min(end_us) OVER of_call AS call_end_us
    FROM compared
    WHERE is_direct OR id IS NOT NULL
    WINDOW of_call AS (PARTITION BY look, id)
),

anchored AS (
    SELECT anchors.look AS look, counted.source AS side_source, count(DISTINCT anchors.group_key) AS calls
    FROM anchors
    INNER JOIN counted ON counted.group_key = anchors.group_key
    GROUP BY 1, 2
),

numbered AS (
    SELECT group_key, look,
        dense_rank() OVER (
            PARTITION BY look ORDER BY id IS NULL, lacks_direct, call_output NULLS LAST, call_end_us, id, use_of_id
        ) AS pair_number
    FROM anchors
    UNION ALL
    -- The other groups of a source come after those that it has among the anchors.
    SELECT group_key, look,
        coalesce(anchored.calls, 0)
            + row_number() OVER (PARTITION BY look, side_source ORDER BY output NULLS LAST, end_us, group_key)
    FROM compared
    LEFT JOIN anchored USING (look, side_source)
    WHERE NOT is_direct AND id IS NULL
)

SELECT group_key, min(group_key) OVER (PARTITION BY look, pair_number) AS joined_key
FROM numbered
