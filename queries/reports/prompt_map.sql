-- Question: Of each part of a workload's prompt, how much repeats, and how much is read?
-- Row: a workload and a part. Tokens are means over its calls, and estimates.
-- Parameters: service, version, since_us, until_us
WITH parts AS (
    SELECT
        t.workload AS workload, n.part_number, t.read_tokens, d.exact_depth, d.stable_depth,
        d.head_end * t.tools_bytes / greatest(d.head_bytes, 1) AS tools_end,
        greatest(d.head_end, coalesce(d.previous_turn_end, 0)) AS history_end,
        CASE n.part_number
            WHEN 1 THEN 0 WHEN 2 THEN tools_end WHEN 3 THEN d.head_end ELSE history_end
        END AS from_token,
        CASE n.part_number
            WHEN 1 THEN tools_end WHEN 2 THEN d.head_end WHEN 3 THEN history_end ELSE t.total_tokens
        END AS to_token
    FROM depths AS d
    INNER JOIN traffic AS t ON d.call_key = t.call_key
    CROSS JOIN (SELECT unnest([1, 2, 3, 4]) AS part_number) AS n
    WHERE t.judged
)

SELECT
    workload,
    ['tools', 'system', 'history', 'newest turn'][part_number] AS part,
    avg(greatest(to_token - from_token, 0)) AS tokens,
    avg(greatest(least(read_tokens, to_token) - from_token, 0)) AS tokens_read,
    avg(greatest(least(greatest(exact_depth, read_tokens), to_token) - from_token, 0)) AS tokens_repeated,
    avg(greatest(least(greatest(stable_depth, read_tokens), to_token) - from_token, 0)) AS tokens_stable
FROM parts
GROUP BY workload, part_number
ORDER BY workload, part_number
