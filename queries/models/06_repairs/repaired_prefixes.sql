-- Question: Under each set of repairs, what is each prefix, and how long ago and how soon is it sent again?
-- Row: a position under a set of repairs other than the empty one.
-- Key: repair_set, call_number, bytes
-- Kept as: view
WITH combined AS (
    SELECT
        o.repair_set, p.call_number, p.bytes,
        -- The terms of a prefix's name that a repair can replace.
        bool_or(r.replaces LIKE '%scope%') AS replaces_scope,
        bool_or(r.replaces LIKE '%settings%') AS replaces_settings,
        bool_or(r.replaces LIKE '%values%') AS replaces_values,
        bool_or(r.replaces LIKE '%order%') AS replaces_order,
        bool_or(r.replaces LIKE '%content%') AS replaces_content,
        coalesce(sum(r.new_hash), 0) AS new_hashes,
        p.tokens + coalesce(sum(r.tokens - p.tokens), 0) AS tokens,
        coalesce(sum(r.added_tokens), 0) AS added_tokens,
        coalesce(sum(r.uncertain_tokens), 0) AS uncertain_tokens
    FROM positions AS p
    INNER JOIN repair_options AS o ON p.workload = o.workload
    INNER JOIN repair_sets AS s ON o.repair_set = s.repair_set
    LEFT JOIN repairs AS r ON s.repair = r.repair AND p.call_number = r.call_number AND p.bytes = r.bytes
    WHERE o.repair_set > 0
    GROUP BY o.repair_set, p.call_number, p.bytes, p.tokens
),

renamed AS (
    SELECT
        c.repair_set, c.call_number, c.bytes, c.tokens, c.added_tokens, c.uncertain_tokens, t.start_s, t.service_id,
        CAST(
            k.prefix + c.new_hashes
            - CASE WHEN c.replaces_scope THEN t.scope_id ELSE 0 END
            - CASE WHEN c.replaces_settings THEN k.settings_hash ELSE 0 END
            - CASE WHEN c.replaces_values THEN k.values_hash ELSE 0 END
            - CASE WHEN c.replaces_order THEN k.order_hash ELSE 0 END
            - CASE WHEN c.replaces_content THEN k.content_hash ELSE 0 END
        AS BIGINT) AS prefix
    FROM combined AS c
    INNER JOIN kept_positions AS k ON c.call_number = k.call_number AND c.bytes = k.bytes
    INNER JOIN traffic AS t ON c.call_number = t.call_number
)

SELECT
    repair_set, call_number, bytes, prefix, tokens, added_tokens, uncertain_tokens,
    start_s - lag(start_s) OVER same_prefix AS age_s,
    lead(start_s) OVER same_prefix - start_s AS until_next_s
FROM renamed
-- Each service makes its own repairs.
WINDOW same_prefix AS (PARTITION BY prefix, repair_set, service_id ORDER BY call_number)
