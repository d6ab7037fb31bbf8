-- Question: Under each layout, where are a call's markers, and how many tokens lie before each position?
-- Row: a position of a call under a layout, if the prefix is long enough to cache.
-- Parameters: service, version, since_us, until_us
-- Kept as: view
WITH placed AS (
    SELECT
        coalesce(l.layout, 0) AS layout_number,
        coalesce(l.moved, FALSE) AS is_moved,
        p.call_key AS call_key, p.bytes, p.step, p.flags, p.ends_head, p.shared_outside, p.marked_before,
        t.start_us, t.ready_us, t.reach, t.marks_itself, t.minimum, t.judged, t.workload AS workload,
        l.moving_flag, d.turn_steps,
        -- A change is made by one service, so only today's layout shares entries between services.
        CASE WHEN l.stabilised THEN p.stable_hash ELSE p.exact_hash END
            + CASE WHEN layout_number > 0 THEN t.service_id + layout_number ELSE 0 END AS entry,
        CASE WHEN l.stabilised THEN p.stable_age ELSE p.exact_age END IS NOT NULL AS seen_before,
        NOT is_moved AND coalesce(t.read_tokens > p.tokens + p.slack + 8, FALSE) AS read_past,
        coalesce(t.read_tokens >= p.tokens - p.slack - 8, FALSE) AS read_this_far,
        CASE WHEN l.stabilised THEN p.stable_wait ELSE p.exact_wait END AS wait_s,

        -- A split falls where the shared text ends, which the hashes place only roughly: so every position up
        -- to it stands for the one marker. A text that nobody shares is written whole.
        is_moved AND (NOT t.held_on_server OR p.in_opening) AND coalesce(
            p.place = l.base_at OR p.place = l.head_marker_at OR p.place = l.deep_at
            OR CASE
                WHEN l.split_at IS NULL OR p.place % 100000000000 <> l.split_at THEN FALSE
                WHEN p.place > l.split_at
                    THEN p.bytes <= CASE WHEN l.stabilised THEN d.stable_common_bytes ELSE d.exact_common_bytes END
                ELSE l.split_at
                    <> CASE WHEN l.stabilised THEN d.stable_common_place ELSE d.exact_common_place END % 100000000000
            END,
            FALSE
        ) AS is_fixed,
        CASE WHEN is_moved THEN is_fixed OR p.flags & (l.moving_flag | l.previous_flag) <> 0 ELSE p.marked END
            AS is_marked,
        CASE WHEN is_moved THEN is_fixed ELSE p.stays_put END AS is_head,
        CASE WHEN NOT is_moved THEN p.is_long WHEN is_fixed THEN l.head_long ELSE l.tail_long END AS goes_long,

        -- Shared text ends anywhere between a position inside a block and the next, so a split is put midway.
        (p.flags // 4096) * 32.0e0 * p.tokens / p.bytes AS half_width,
        -- Values that vary move behind the last marker, and stay uncached.
        CASE
            WHEN l.stabilised THEN t.total_tokens / t.total_bytes
                * (t.masked_bytes * l.varying_head_share + t.masked_message_bytes * l.varying_message_share)
            ELSE 0
        END AS moved_out,
        CASE WHEN l.padded AND d.head_bytes BETWEEN 1 AND p.bytes THEN l.added_tokens ELSE 0 END AS pad,
        CAST(least(p.tokens - moved_out + pad + CASE WHEN is_moved THEN half_width ELSE 0 END, t.cap) AS INTEGER)
            AS depth,
        CAST(p.slack + half_width AS INTEGER) AS doubt
    FROM positions AS p
    INNER JOIN traffic AS t ON p.call_key = t.call_key
    INNER JOIN depths AS d ON p.call_key = d.call_key
    LEFT JOIN layouts AS l ON t.workload = l.workload
)

SELECT * EXCLUDE (half_width, moved_out, pad, is_fixed, minimum)
FROM placed
WHERE depth >= minimum
