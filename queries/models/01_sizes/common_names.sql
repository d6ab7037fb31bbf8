-- Question: Which names, common to all keys, stand in for each call's keyed hashes?
-- Row: a call under one of several keys. The columns are those of the fingerprint.
-- Key: call_key
WITH whole_calls AS (
    SELECT
        call_number,
        max(CASE WHEN trait = 'account' THEN name END) AS account_name,
        max(CASE WHEN trait = 'cache_key' THEN name END) AS cache_key_name,
        max(CASE WHEN trait = 'order' THEN version END) AS order_version,
        max(CASE WHEN trait = 'tools_settings' THEN name END) AS tools_name,
        max(CASE WHEN trait = 'system_settings' THEN name END) AS system_name,
        max(CASE WHEN trait = 'message_settings' THEN name END) AS message_name
    FROM (
        SELECT call_number, trait, version, short_hash(hash(size_name, version)) AS name
        FROM trait_versions
        WHERE number = 0
    ) AS named
    GROUP BY call_number
),

parts AS (
    SELECT
        p.call_number, p.number, p.bytes, p.part, p.in_opening, c.call_key, c.encoding, c.head_bytes,
        p.bytes IN (c.tools_bytes, c.head_bytes) AS ends_part,
        -- Under one key, a text is the same whatever the lengths of its values. Each key names it by its shortest.
        first_value(short_hash(hash(p.size_name, t.version))) OVER (
            PARTITION BY c.service, c.key_id, p.part, p.part_step, p.keyed_hash
            ORDER BY p.part_bytes, t.version, p.call_number
        ) AS own_name,
        CASE WHEN v.version IS NULL THEN 0 ELSE short_hash(hash(p.part, v.version)) END AS opening_values,
        short_hash(hash(p.order_name, w.order_version)) AS tools_order
    FROM sized_positions AS p
    INNER JOIN mixed_key_calls AS c ON p.call_number = c.call_number
    INNER JOIN trait_versions AS t ON p.call_number = t.call_number AND p.number = t.number AND t.trait = 'content'
    LEFT JOIN trait_versions AS v ON p.call_number = v.call_number AND p.number = v.number AND v.trait = 'values'
    LEFT JOIN whole_calls AS w ON p.call_number = w.call_number
),

prefixes AS (
    SELECT
        *,
        coalesce(last_value(CASE WHEN in_opening THEN opening_values END IGNORE NULLS) OVER same_part, 0) AS own_values,
        own_name + CAST(coalesce(sum(CASE WHEN ends_part THEN own_name END) OVER earlier, 0) AS BIGINT) AS prefix_name,
        own_values + CAST(coalesce(sum(CASE WHEN ends_part THEN opening_values END) OVER earlier, 0) AS BIGINT)
            AS prefix_values,
        coalesce(last_value(CASE WHEN part = 'tools' THEN tools_order END IGNORE NULLS) OVER so_far, 0) AS prefix_order
    FROM parts
    WINDOW
        same_part AS (PARTITION BY call_number, part ORDER BY number),
        so_far AS (PARTITION BY call_number ORDER BY number),
        earlier AS (PARTITION BY call_number ORDER BY number ROWS BETWEEN UNBOUNDED PRECEDING AND 1 PRECEDING)
),

prompts AS (
    SELECT
        call_number, call_key,
        list(prefix_name ORDER BY number) AS point_stable,
        list(prefix_values ORDER BY number) AS point_values,
        list(prefix_order ORDER BY number) AS point_order,
        list(CASE WHEN encoding > 1 THEN own_name END ORDER BY number) AS point_section_stable,
        list(CASE WHEN encoding > 1 THEN own_values END ORDER BY number) AS point_section_values,
        max(CASE WHEN bytes = head_bytes THEN prefix_name ELSE 0 END) AS head_hash,
        max(CASE WHEN bytes = head_bytes THEN prefix_name + prefix_values + prefix_order ELSE 0 END) AS exact_head_hash,
        max(CASE WHEN encoding = 1 THEN NULL WHEN ends_part AND part = 'system' THEN own_name ELSE 0 END)
            AS system_hash,
        max(CASE WHEN encoding = 1 THEN NULL WHEN ends_part AND part = 'system' THEN own_values ELSE 0 END)
            AS system_values_hash
    FROM prefixes
    GROUP BY call_number, call_key
)

SELECT
    p.call_key, p.point_stable, p.point_values, p.point_order, p.point_section_stable, p.point_section_values,
    p.head_hash, p.exact_head_hash, p.system_hash, p.system_values_hash, s.piece_hashes,
    c.turn_name AS turn_hash, c.previous_turn_name AS previous_turn_hash,
    CAST(w.account_name AS VARCHAR) AS account,
    coalesce(w.cache_key_name, 0) AS partition_hash,
    -- Each covers the settings of the sections before it too.
    coalesce(w.tools_name, 0) AS tools_settings,
    coalesce(w.tools_name, 0) + coalesce(w.system_name, 0) AS system_settings,
    coalesce(w.tools_name, 0) + coalesce(w.system_name, 0) + coalesce(w.message_name, 0) AS message_settings
FROM prompts AS p
INNER JOIN sized_calls AS c ON p.call_number = c.call_number
LEFT JOIN whole_calls AS w ON p.call_number = w.call_number
LEFT JOIN (SELECT call_number, list(common_hash ORDER BY number) AS piece_hashes FROM sized_pieces GROUP BY call_number)
    AS s ON p.call_number = s.call_number
