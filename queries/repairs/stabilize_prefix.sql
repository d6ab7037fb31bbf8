-- Question: What would the prompts be in one order, and with the values and text that vary moved back?
-- Row: a position of a workload in which any of those vary. Values go behind the last breakpoint. Text goes into the
--   turn in which it is new, behind any fixed text there, and stays.
-- Key: call_number, bytes
WITH unstable AS (
    SELECT
        w.workload,
        -- Constant numbers stay where they are. The samples tell what share of the masked bytes vary.
        avg(CASE WHEN v.in_head THEN CAST(v.varies AS INTEGER) END) AS head_share,
        avg(CASE WHEN NOT v.in_head THEN CAST(v.varies AND w.has_unstable_message AS INTEGER) END) AS message_share,
        w.workload IN (SELECT workload FROM unstable_places WHERE section = 'tools') AS has_unstable_tools,
        w.workload IN (SELECT workload FROM unstable_places WHERE varies = 'order') AS has_shuffled_system
    FROM workloads AS w
    INNER JOIN value_samples AS v ON w.workload = v.workload
    WHERE w.workload IN (SELECT workload FROM hidden_values UNION ALL SELECT workload FROM dear_values) OR (
        -- A few changes among many calls are deploys, and no fault.
        w.unstable_calls / w.calls > CASE
            WHEN w.unstable_calls > getvariable('deploy_max_switches') THEN getvariable('unstable_min_share')
            ELSE getvariable('switches_min_share')
        END
        AND (w.unstable_calls > 1 OR w.calls <= getvariable('lone_change_max_calls'))
        -- The values must vary within the period: the calls after a fix differ from those before it, too.
        AND w.workload IN (SELECT workload FROM unstable_places)
    )
    GROUP BY w.workload
),

placed AS (
    SELECT
        p.call_number, p.bytes, p.tokens, p.in_head, p.is_last_block, x.system_template, x.message_template,
        x.new_bytes, x.carried_bytes, x.system_bytes + x.message_bytes AS varying_bytes, b.blocks_past_fixed,
        u.workload IS NOT NULL AS moves_values,
        -- Other calls of the workload may have none that vary.
        moves_values AND (coalesce(f.has_varying_values, TRUE) OR h.workload IS NOT NULL) AS has_values,
        coalesce(opener.system_hash, t.system_hash) AS first_system_hash,
        t.tokens_per_byte,
        -- A value moves with the words around it, and each turn keeps its own.
        CASE WHEN has_values AND NOT (u.has_unstable_tools OR u.has_shuffled_system) AND x.call_number IS NULL
            THEN getvariable('moved_phrase_tokens') ELSE 0 END AS phrase_tokens,
        (t.message_count - 1) // 2 AS earlier_turns,
        CASE
            WHEN p.in_tools AND NOT t.is_system_first THEN 0
            WHEN p.in_head THEN -1
            ELSE p.item // 2 - CASE WHEN t.is_automatic THEN 0 ELSE 1 END
        END AS added_phrases,
        CASE WHEN varying_bytes > 0 THEN coalesce(s.tolerance_bytes, 0) + coalesce(m.tolerance_bytes, 0) ELSE 0 END
            AS tolerance_bytes,
        coalesce(
            CASE WHEN (NOT p.in_tools OR u.has_unstable_tools) AND NOT t.is_shuffled
                THEN t.masked_head_bytes * u.head_share ELSE 0 END
            + CASE WHEN p.in_head THEN 0 ELSE t.masked_message_bytes * u.message_share END,
            0
        ) AS values_bytes,
        -- A template names the end of each of its blocks, and all that follows them.
        x.system_template IS NOT NULL AND CASE
            WHEN p.in_tools THEN t.is_system_first ELSE NOT p.in_head OR b.call_number IS NOT NULL
        END AS renames_system,
        x.message_template IS NOT NULL AND NOT p.in_head AND p.inner_byte = 0 AS renames_message,
        NOT p.in_head AND b.call_number IS NULL AND p.inner_byte = 0 AS is_behind_fixed_text,
        CASE
            WHEN NOT renames_system THEN 0 WHEN p.in_head AND NOT p.in_tools THEN b.moved_bytes ELSE x.system_bytes
        END + CASE WHEN renames_message THEN coalesce(b.moved_bytes, x.message_bytes) ELSE 0 END AS moved_bytes
    FROM positions AS p
    INNER JOIN traffic AS t ON p.call_number = t.call_number
    LEFT JOIN unstable AS u ON p.workload = u.workload
    LEFT JOIN forks AS f ON p.call_number = f.call_number
    LEFT JOIN (SELECT DISTINCT workload FROM hidden_values) AS h ON p.workload = h.workload
    LEFT JOIN text_faults AS x ON p.call_number = x.call_number
    LEFT JOIN conversations AS c ON p.call_number = c.call_number
    LEFT JOIN traffic AS opener ON c.first_call = opener.call_number
    LEFT JOIN spoiled_templates AS s ON t.stratum = s.stratum AND x.system_template = s.template AND s.part = 'system'
    LEFT JOIN spoiled_templates AS m ON t.stratum = m.stratum AND x.message_template = m.template AND m.part = 'message'
    LEFT JOIN spoiled_blocks AS b
        ON p.call_number = b.call_number AND p.section = b.section AND p.item = b.item AND p.block = b.block
        AND p.inner_byte = 0
    WHERE u.workload IS NOT NULL OR x.call_number IS NOT NULL
)

SELECT
    call_number, bytes,
    -- Only the names in this list count, so it may be empty or begin with a comma.
    CASE WHEN moves_values THEN 'values,order' ELSE '' END
        || CASE WHEN renames_system THEN ',system' ELSE '' END
        || CASE WHEN renames_message THEN ',message' ELSE '' END AS replaces,
    CASE
        WHEN renames_system THEN short_hash(hash(system_template, CASE WHEN in_head THEN blocks_past_fixed END)) ELSE 0
    END + CASE
        WHEN renames_message THEN short_hash(hash(message_template, coalesce(blocks_past_fixed, 0), 'message')) ELSE 0
    END + CASE
        -- Behind the moved text, conversations that began with different text part again.
        WHEN renames_system AND is_behind_fixed_text AND (is_last_block OR carried_bytes > 0) THEN first_system_hash
        ELSE 0
    END AS new_hash,
    tokens + tokens_per_byte * (
        coalesce(CASE
            WHEN NOT is_behind_fixed_text THEN 0 WHEN is_last_block THEN carried_bytes + new_bytes ELSE carried_bytes
        END, 0) - coalesce(moved_bytes, 0)
    ) + phrase_tokens * added_phrases
        - CASE WHEN has_values THEN greatest(tokens_per_byte * values_bytes - phrase_tokens, 0) ELSE 0 END AS tokens,
    coalesce(tokens_per_byte * (carried_bytes + new_bytes - varying_bytes), 0) + phrase_tokens * earlier_turns
        AS added_tokens,
    0 AS added_tolerance,
    CASE WHEN has_values THEN getvariable('moved_phrase_tokens') ELSE 0 END + tokens_per_byte * tolerance_bytes
        AS uncertain_tokens
FROM placed
