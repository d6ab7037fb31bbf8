-- Question: Which groups of calls can be given one policy, and what is each like today?
-- Row: a route, model and common prompt of a service.
-- Parameters: service, version, since_us, until_us
WITH slots AS (
    SELECT unnest([0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11]) AS slot
),

samples AS (
    SELECT DISTINCT workload, masked_sample FROM traffic WHERE judged AND hashed
),

-- Constant numbers stay in the cache after a fix. The samples tell what share of the masked ones vary.
varying_slots AS (
    SELECT workload, slot, min((masked_sample >> (4 * slot)) & 15) <> max((masked_sample >> (4 * slot)) & 15) AS varies
    FROM samples CROSS JOIN slots
    GROUP BY workload, slot
),

varying AS (
    SELECT
        workload,
        count(*) FILTER (WHERE varies AND slot < 6) / 6 AS head_share,
        count(*) FILTER (WHERE varies AND slot >= 6) / 6 AS message_share
    FROM varying_slots
    GROUP BY workload
),

markers AS (
    SELECT
        workload,
        avg(CAST(is_long AS INTEGER)) FILTER (WHERE stays_put) > 0.5 AS head_is_long,
        avg(CAST(is_long AS INTEGER)) FILTER (WHERE NOT stays_put) > 0.5 AS tail_is_long,
        avg(CAST(asks_long AS INTEGER)) > 0.9 AS always_asks_long
    FROM positions AS p
    INNER JOIN traffic AS t ON p.call_key = t.call_key
    WHERE p.marked AND t.judged
    GROUP BY workload
),

summed AS (
    SELECT
        workload,
        count(*) AS calls,
        count(*) FILTER (WHERE hashed) AS hashed_calls,
        count(*) FILTER (WHERE NOT beyond_replay) AS replayed_calls,
        count(*) FILTER (WHERE marked_end IS NOT NULL OR cached_tokens > 0) AS marked_calls,
        bool_or(needs_markers) AS takes_markers,
        CAST(round(avg(head_end)) AS BIGINT) AS head_tokens,
        bool_or(marks_itself) AS in_implicit_mode,
        max(minimum) AS minimum_tokens,
        max(short_s) AS short_life_s,
        max(long_s) AS long_life_s,
        CAST(max(grain) AS INTEGER) AS read_grain,
        max(reach) AS look_back_steps,
        max(start_us) AS last_us,
        sum(cached_tokens) AS tokens_cached,
        sum(billed_usd) AS sampled_usd,
        sum(uncached_usd) AS sampled_uncached_usd,
        count(*) FILTER (WHERE unstable) AS unstable_calls,
        count(*) FILTER (WHERE unstable AND stable_bytes > head_bytes AND sorted_bytes >= head_bytes)
            AS unstable_messages,
        count(*) FILTER (WHERE head_end > 0 AND head_end < minimum) AS short_heads,
        -- A prefix that falls one token short caches nothing, so the padding allows for its estimated length.
        ceil(max(minimum - head_end + head_slack) FILTER (WHERE head_end > 0)) + 16 AS pad_tokens,
        max(turn_steps) FILTER (WHERE previous_call IS NOT NULL) AS longest_turn,
        -- With over twice as much history read as written, a marker on the tail pays at any lifetime.
        sum(CASE WHEN previous_call IS NOT NULL AND NOT unstable THEN depth_5m - head_end ELSE 0 END)
            > 2 * sum(total_tokens - greatest(depth_5m, head_end)) AS tail_pays
    FROM call_states
    WHERE judged
    GROUP BY workload
)

SELECT
    s.* EXCLUDE (sampled_usd, sampled_uncached_usd),
    s.sampled_usd * x.cost_weight AS cost_usd,
    s.sampled_uncached_usd * x.uncached_weight AS uncached_cost,
    x.is_sampled, x.call_weight, x.token_weight, x.cost_weight,
    n.* EXCLUDE (workload),
    coalesce(m.head_is_long, m.tail_is_long, FALSE) AS head_long,
    coalesce(m.tail_is_long, m.head_is_long, FALSE) AS tail_long,
    coalesce(m.always_asks_long, FALSE) AS asks_for_long,
    count(*) OVER (PARTITION BY n.stratum) > 1 AS shares_route,
    coalesce(v.head_share, 0) AS varying_head_share,
    CASE WHEN s.unstable_messages > 0 THEN coalesce(v.message_share, 0) ELSE 0 END AS varying_message_share
FROM summed AS s
INNER JOIN workload_names AS n ON s.workload = n.workload
INNER JOIN sample_weights AS x ON n.stratum = x.stratum
LEFT JOIN markers AS m ON s.workload = m.workload
LEFT JOIN varying AS v ON s.workload = v.workload
