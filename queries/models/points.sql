-- Question: Which positions of each prompt can bear on a hit or a miss?
-- Row: a position. Most lie on a path that never branches, and are left out: that is what makes this fast.
-- Parameters: service, since_us, until_us
--
-- Four hashes name each prefix, from strict to loose:
--   exact_hash    as the provider sees it
--   sorted_hash   with the tools in order
--   stable_hash   with times, ids and numbers masked too
--   content_hash  and whatever the model, scope and settings
WITH branches AS (
    -- One turn that continues another is no branch.
    SELECT fork_prefix AS prefix FROM forks GROUP BY fork_prefix HAVING count(*) > 1 OR NOT bool_or(ever_last)
),

-- Where turns drop something from the end of the previous one, a marker belongs before the end.
early_routes AS (
    SELECT DISTINCT t.route_id AS route_id
    FROM forks AS f
    INNER JOIN traffic AS t ON f.call_key = t.call_key
    WHERE f.fork_flags & (256 + 512) <> 0 AND f.fork_flags & (128 + 1024) = 0
),

spread AS (
    SELECT
        p.call_key AS call_key,
        coalesce(f.fork_bytes, 0) AS fork_at,
        coalesce(f.has_varying_values, FALSE) AS varying,
        coalesce(f.needs_older_entries, FALSE) AS looks_further,
        1 + 4 + 8 + 16 + 128 + 2048 + CASE WHEN e.route_id IS NULL THEN 0 ELSE 32 + 64 + 256 + 512 END AS needed_flags,
        unnest(p.point_stable) AS own_stable,
        unnest(p.point_values) AS own_values,
        unnest(p.point_order) AS own_order,
        unnest(p.point_bytes) AS own_bytes,
        unnest(p.point_reach) AS step,
        unnest(p.point_place) AS place,
        unnest(p.point_flags) AS flags,
        unnest(list_concat([0], p.point_bytes[:-2])) AS bytes_before,
        unnest(list_concat([0], p.point_values[:-2])) AS values_before,
        unnest(list_concat(p.point_values[2:], [p.point_values[-1]])) AS values_after
    FROM prompts AS p
    LEFT JOIN forks AS f ON p.call_key = f.call_key
    LEFT JOIN early_routes AS e ON p.route_id = e.route_id
),

kept AS (
    SELECT
        call_key, own_stable, own_values, own_order, own_bytes, step, place, flags,
        own_values <> values_before AS adds_value
    FROM spread
    WHERE flags & needed_flags <> 0
        OR own_bytes = fork_at
        -- The two that bracket a change, in content or in a value.
        OR bytes_before = fork_at
        OR (varying AND (own_values <> values_before OR own_values <> values_after OR place % 10 = 0))
        -- New blocks of the opening, which a fixed marker would write.
        OR (own_bytes > fork_at AND flags & 1024 <> 0 AND place < 100000000000)
        OR own_stable IN (SELECT prefix FROM branches WHERE prefix IS NOT NULL)
        OR CASE WHEN looks_further THEN own_stable ELSE 0 END
            IN (SELECT prefix FROM repeated_prefixes WHERE ever_marked AND prefix <> 0)
),

joined AS (
    SELECT
        s.call_key AS call_key, t.service_id, t.route_id, t.start_us, s.place, s.flags, s.step, s.adds_value,
        -- History that the request does not carry is sized from the reported total.
        s.own_bytes + CAST(CASE
            WHEN t.held_on_server AND s.flags & 1024 = 0
                THEN greatest(least(t.total_tokens * 4, 1e9) - t.total_bytes, 0)
            ELSE 0
        END AS INTEGER) AS bytes,
        CASE WHEN s.flags & 2048 = 0 THEN s.own_stable ELSE coalesce(h.held_stable, s.call_key >> 15) END
            AS content_hash,
        t.scope_id + t.model_id + CASE s.place % 10
            WHEN 0 THEN t.tools_settings WHEN 1 THEN t.system_settings ELSE t.message_settings
        END AS cache_hash,
        CASE WHEN s.flags & 2048 = 0 THEN s.own_values ELSE coalesce(h.held_values, 0) END AS values_hash,
        CASE WHEN s.flags & 2048 = 0 THEN s.own_order ELSE coalesce(h.held_order, 0) END AS order_hash,
        t.caches_all
            OR (t.needs_markers AND s.flags & 1 <> 0)
            OR (t.marks_itself AND s.flags & 4 <> 0) AS marked
    FROM kept AS s
    INNER JOIN traffic AS t ON s.call_key = t.call_key
    LEFT JOIN held_history AS h ON s.call_key = h.call_key
)

SELECT
    call_key, service_id, route_id, start_us, place, flags, bytes, step, marked, adds_value, content_hash,
    flags & 2 <> 0 AS asks_long,
    flags & 8 <> 0 AS ends_head,
    flags & 16 <> 0 AS ends_prompt,
    flags & 128 <> 0 AS ends_previous_turn,
    flags & 1024 <> 0 AS in_opening,
    content_hash + cache_hash AS stable_hash,
    content_hash + cache_hash + values_hash AS sorted_hash,
    content_hash + cache_hash + values_hash + order_hash AS exact_hash
FROM joined
