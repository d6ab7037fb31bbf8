-- Question: Which prefixes did each call send?
-- Row: a hashed position in a call's prompt.
-- Parameters: service, since_us, until_us
-- Kept as: view
--
-- Four hashes name each prefix, from strict to loose:
--   exact_hash    as the provider sees it
--   sorted_hash   with the tools in order
--   stable_hash   with times, ids and numbers masked too
--   content_hash  and whatever the model, scope and settings
-- Bits of flags: 1 marked, 2 long lifetime, 4 the provider's own breakpoint, 8 end of the head,
-- 16 last block, 32 the block before it, 64 the message before it, 128 to 512 the same three in the
-- previous turn, 1024 within the head or first message, 2048 history held on the server. Inside a block,
-- the bits from 4096 up say how much further shared text may run unnoticed, in units of 64 bytes.
-- Digits of place, from the right: section (1), index (6), content block (4), byte inside the block.
WITH spread AS (
    SELECT
        call_key,
        unnest(point_stable) AS own_stable,
        unnest(point_values) AS own_values,
        unnest(point_order) AS own_order,
        unnest(point_bytes) AS own_bytes,
        unnest(point_block) AS block_number,
        unnest(point_step) AS step_number,
        unnest(point_place) AS place,
        unnest(point_flags) AS flags
    FROM nearby_calls
    WHERE key_id IS NOT NULL AND call_key IN (SELECT call_key FROM traffic)
),

joined AS (
    SELECT
        s.call_key AS call_key, t.workload, t.service_id, t.route_id, t.start_us, s.place, s.flags,
        -- History that the request does not carry is sized from the reported total.
        s.own_bytes + CASE
            WHEN t.held_on_server AND s.flags & 1024 = 0 THEN greatest(t.total_tokens * 4 - t.total_bytes, 0)
            ELSE 0
        END AS bytes,
        CASE WHEN t.reach_in_steps THEN s.step_number ELSE s.block_number END AS step,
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
    FROM spread AS s
    INNER JOIN traffic AS t ON s.call_key = t.call_key
    LEFT JOIN held_history AS h ON s.call_key = h.call_key
)

SELECT
    call_key, workload, service_id, route_id, start_us, place, flags, bytes, step, marked, content_hash,
    content_hash + cache_hash AS stable_hash,
    content_hash + cache_hash + values_hash AS sorted_hash,
    content_hash + cache_hash + values_hash + order_hash AS exact_hash
FROM joined
