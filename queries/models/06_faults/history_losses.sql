-- Question: How much have edits and trims taken out of each call's history since its conversation began?
-- Row: a call of `conversations`. A branch has lost what its own earlier turns did, and nothing of its siblings'.
--   `estimated_tokens` is how much of `edited_tokens` rests on a split by bytes.
-- Key: call_number
-- Only if: SELECT 1 FROM history_edits LIMIT 1
-- Otherwise: SELECT call_number, first_call, 0 AS edited_tokens, 0 AS estimated_tokens, 0 AS trimmed_messages
--   FROM conversations WHERE FALSE
WITH RECURSIVE own AS (
    SELECT
        c.call_number, c.first_call, l.previous_call,
        CAST(coalesce(e.removed_tokens, 0) AS BIGINT) AS edited_tokens,
        -- Both prompts were billed, so all that is estimated is where the turn's new messages begin.
        CAST(least(abs(coalesce(e.removed_tokens, 0)), coalesce(e.new_tokens, 0)) AS BIGINT) AS estimated_tokens,
        CAST(CASE WHEN l.history = 'trimmed' THEN l.dropped_messages ELSE 0 END AS BIGINT) AS trimmed_messages
    FROM conversations AS c
    LEFT JOIN turn_links AS l ON c.call_number = l.call_number
    LEFT JOIN history_edits AS e ON c.call_number = e.call_number AND e.history = 'edited'
),

summed AS (
    SELECT o.call_number, o.first_call, o.edited_tokens, o.estimated_tokens, o.trimmed_messages
    FROM own AS o
    WHERE o.call_number = o.first_call
    UNION ALL
    SELECT
        o.call_number, o.first_call, summed.edited_tokens + o.edited_tokens,
        summed.estimated_tokens + o.estimated_tokens, summed.trimmed_messages + o.trimmed_messages
    FROM own AS o
    INNER JOIN summed ON o.previous_call = summed.call_number
)

SELECT call_number, first_call, edited_tokens, estimated_tokens, trimmed_messages FROM summed
