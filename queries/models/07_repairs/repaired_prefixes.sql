-- Question: Under each set of repairs, what is each prefix, and how long ago and how soon is it sent again?
-- Row: a position under a set of repairs other than the empty one.
-- Key: repair_set, call_number, bytes
-- Only if: SELECT 1 FROM repairs LIMIT 1
-- Otherwise: SELECT 0 AS repair_set, call_number, bytes, prefix, 0e0 AS tokens, 0e0 AS added_tokens,
--   0e0 AS added_tolerance, 0e0 AS uncertain_tokens, age_s, until_next_s, was_marked FROM positions WHERE FALSE
WITH combined AS (
    SELECT
        o.repair_set, p.call_number, p.bytes,
        -- The terms of a prefix's name that a repair can replace.
        bool_or(r.replaces LIKE '%scope%') AS replaces_scope,
        bool_or(r.replaces LIKE '%settings%') AS replaces_settings,
        bool_or(r.replaces LIKE '%values%') AS replaces_values,
        bool_or(r.replaces LIKE '%order%') AS replaces_order,
        bool_or(r.replaces LIKE '%tools%') AS replaces_tools,
        bool_or(r.replaces LIKE '%system%') AS replaces_system,
        bool_or(r.replaces LIKE '%message%') AS replaces_message,
        bool_or(r.replaces LIKE '%history%') AS replaces_history,
        coalesce(sum(r.new_hash), 0) AS new_hashes,
        p.tokens + coalesce(sum(r.tokens - p.tokens), 0) AS tokens,
        coalesce(sum(r.added_tokens), 0) AS added_tokens,
        coalesce(sum(r.added_tolerance), 0) AS added_tolerance,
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
        c.repair_set, c.call_number, c.bytes, c.tokens, c.added_tokens, c.added_tolerance, c.uncertain_tokens,
        t.start_s, t.service_id, k.is_breakpoint,
        CAST(
            k.model_term + c.new_hashes
            + CASE WHEN c.replaces_scope THEN 0 ELSE k.scope_term END
            + CASE WHEN c.replaces_settings THEN 0 ELSE k.settings_term END
            + CASE WHEN c.replaces_values THEN 0 ELSE k.values_term END
            + CASE WHEN c.replaces_order THEN 0 ELSE k.order_term END
            + CASE WHEN c.replaces_tools THEN 0 ELSE k.tools_term END
            + CASE WHEN c.replaces_system THEN 0 ELSE k.system_term END
            + CASE WHEN c.replaces_message THEN 0 ELSE k.message_term END
            + CASE WHEN c.replaces_history THEN 0 ELSE k.history_term END
        AS BIGINT) AS prefix
    FROM combined AS c
    INNER JOIN prefix_terms AS k ON c.call_number = k.call_number AND c.bytes = k.bytes
    INNER JOIN traffic AS t ON c.call_number = t.call_number
)

SELECT
    repair_set, call_number, bytes, prefix, tokens, added_tokens, added_tolerance, uncertain_tokens,
    start_s - lag(start_s) OVER same_prefix AS age_s,
    lead(start_s) OVER same_prefix - start_s AS until_next_s,
    -- Here and in other packs, `last_value` stands for a running aggregate, which takes twice as long.
    last_value(CASE WHEN is_breakpoint THEN 1 END IGNORE NULLS) OVER same_prefix IS NOT NULL AS was_marked
FROM renamed
-- Each service makes its own repairs.
WINDOW same_prefix AS (
    PARTITION BY prefix, repair_set, service_id ORDER BY call_number ROWS BETWEEN UNBOUNDED PRECEDING AND CURRENT ROW
)
