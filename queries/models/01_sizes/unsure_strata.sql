-- Question: On which routes do sizes leave it open whether prompts under different hash keys are the same?
-- Row: such a stratum. What `is_open` is its 'values', its 'head', its 'messages', its 'conversations', or the cause
--   of 'most_misses' or 'some_misses'.
-- Key: stratum
-- Only if: SELECT 1 FROM recorded_calls GROUP BY service HAVING min(key_id) <> max(key_id)
-- Otherwise: SELECT stratum, '' AS is_open FROM strata WHERE FALSE
WITH guesses AS (
    SELECT call_number, bool_or(trait <> 'content') AS of_values, bool_or(part <> 'history') AS of_head
    FROM trait_versions
    WHERE is_guess
    GROUP BY call_number
),

calls AS (
    SELECT
        s.stratum, s.key_id, s.suspect, s.read_bytes, g.of_values, g.of_head,
        -- A conversation's id has no size. This one seems new, yet more was billed than was sent.
        c.conversation_hash IS NOT NULL
            AND row_number() OVER (PARTITION BY c.conversation_hash ORDER BY s.call_number) = 1
            AND c.input_tokens > 2 * c.point_bytes[-1] / getvariable('assumed_bytes_per_token')
            AS lost_its_conversation
    FROM sized_calls AS s
    INNER JOIN mixed_key_calls AS c ON s.call_number = c.call_number
    LEFT JOIN guesses AS g ON s.call_number = g.call_number
),

shares AS (
    SELECT
        stratum,
        count(*) * getvariable('guess_max_share') AS few,
        count(CASE WHEN suspect = 'unknown' THEN 1 END) AS unexplained,
        CASE
            WHEN count(CASE WHEN of_values THEN 1 END) > few THEN 'values'
            WHEN count(CASE WHEN of_head THEN 1 END) > few THEN 'head'
            WHEN count(of_head) > few THEN 'messages'
            WHEN count(CASE WHEN lost_its_conversation THEN 1 END) > few THEN 'conversations'
            -- Some reads are lost by chance, but not most. Where calls share keys, they show what differs.
            WHEN unexplained > greatest(few, count(CASE WHEN suspect IS NOT NULL OR read_bytes > 0 THEN 1 END) / 2)
                AND count(DISTINCT key_id) > count(*) / 2 THEN 'most_misses'
            WHEN unexplained > few AND count(DISTINCT key_id) > 2 THEN 'some_misses'
        END AS is_open
    FROM calls
    GROUP BY stratum
    HAVING min(key_id) <> max(key_id)
)

SELECT stratum, is_open FROM shares WHERE is_open IS NOT NULL
