-- Question: Where could each workload put its markers? This only shortlists; the replay prices them.
-- Row: a workload and a version of its prompts, with up to four fixed places and a moving rule.
-- Parameters: service, version, since_us, until_us
WITH candidates AS (
    SELECT
        s.workload AS workload, c.stabilised, p.flags, p.tokens, p.in_opening, p.ends_prompt,
        p.place % 100000000000 AS block_place,
        p.place // 100000000000 AS inner_byte,
        p.bytes <= s.head_bytes AS in_head,
        CASE WHEN c.stabilised THEN p.stable_age ELSE p.exact_age END <= s.long_s AS warm,
        CASE WHEN c.stabilised THEN p.stable_wait ELSE p.exact_wait END IS NOT NULL AS sent_again,
        p.bytes = CASE WHEN c.stabilised THEN s.stable_common_bytes ELSE s.exact_common_bytes END AS is_fork,
        -- Past the head, a fixed marker earns only what the head's does not, and only between conversations.
        CASE WHEN in_head THEN p.tokens WHEN s.previous_call IS NULL THEN p.tokens - s.head_end END AS stake,
        CASE WHEN warm THEN s.input_price - s.read_price ELSE s.input_price - s.write_price END * stake AS gain
    FROM positions AS p
    INNER JOIN call_states AS s ON p.call_key = s.call_key
    INNER JOIN chains AS c ON s.workload = c.workload
    -- History on the server (flag 2048) takes no marker.
    WHERE s.judged AND s.needs_markers AND p.flags & 2048 = 0
),

places AS (
    SELECT
        workload, stabilised, block_place, in_head, inner_byte > 0 AS is_split,
        sum(gain) AS total_gain,
        avg(tokens) AS mean_tokens,
        -- Past the first message, only examples that nearly all calls share are worth a fixed marker.
        bool_or(in_opening) OR count(*) FILTER (WHERE warm) >= 0.8 * count(*) AS can_be_fixed,
        count(*) FILTER (WHERE warm) AS warm_calls,
        min(inner_byte) FILTER (WHERE warm) AS first_byte
    FROM candidates
    WHERE stake IS NOT NULL AND (inner_byte = 0 OR is_fork)
    GROUP BY workload, stabilised, block_place, in_head, inner_byte > 0
),

best AS (
    SELECT
        workload, stabilised,
        arg_max(block_place, total_gain) FILTER (WHERE in_head AND NOT is_split) AS head_place,
        arg_max(warm_calls, total_gain) FILTER (WHERE in_head AND NOT is_split) AS head_warm_calls,
        arg_max(block_place, total_gain) FILTER (WHERE NOT in_head AND NOT is_split AND can_be_fixed AND total_gain > 0)
            AS deep_place,
        arg_max(block_place, total_gain) FILTER (WHERE is_split AND total_gain > 0) AS split_place,
        arg_max(first_byte, total_gain) FILTER (WHERE is_split AND total_gain > 0) AS split_byte
    FROM places
    GROUP BY workload, stabilised
),

-- Tools that every tenant shares, say, stay warm while one tenant's system prompt goes cold.
bases AS (
    SELECT
        p.workload AS workload, p.stabilised AS stabilised,
        arg_max(p.block_place, (p.warm_calls - b.head_warm_calls) * p.mean_tokens) AS base_place
    FROM places AS p
    INNER JOIN best AS b ON p.workload = b.workload AND p.stabilised = b.stabilised
    WHERE p.in_head AND NOT p.is_split AND p.warm_calls > 1.02 * b.head_warm_calls + 1
    GROUP BY p.workload, p.stabilised
),

-- A marker follows the conversation at the deepest place that later turns really repeat.
-- The rules go by their flags: 16 the last block, 32 the block before it, 64 the message before it.
tails AS (
    SELECT
        workload, stabilised,
        count(*) FILTER (WHERE ends_prompt) AS at_last_block,
        count(*) FILTER (WHERE flags & 32 <> 0 AND NOT in_opening) AS before_last_block,
        count(*) FILTER (WHERE flags & 64 <> 0 AND NOT in_opening) AS before_last_message
    FROM candidates
    WHERE sent_again
    GROUP BY workload, stabilised
)

SELECT
    c.workload AS workload, c.stabilised AS stabilised,
    b.head_place, b.deep_place, b.split_place, b.split_byte, a.base_place,
    CASE WHEN t.at_last_block > 0 THEN 16 END AS tail_flag,
    CASE
        WHEN t.before_last_block > 1.2 * t.at_last_block AND t.before_last_block >= 0.8 * t.before_last_message THEN 32
        WHEN t.before_last_message > 1.2 * t.at_last_block THEN 64
    END AS early_tail_flag
FROM chains AS c
LEFT JOIN best AS b ON c.workload = b.workload AND c.stabilised = b.stabilised
LEFT JOIN bases AS a ON c.workload = a.workload AND c.stabilised = a.stabilised
LEFT JOIN tails AS t ON c.workload = t.workload AND c.stabilised = t.stabilised
