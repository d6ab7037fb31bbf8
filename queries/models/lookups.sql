-- Question: Under each layout, which entries does a call write, and which could it find by looking back?
-- Row: a marked position of a call under a layout, or one that another call marked.
-- Parameters: service, version, since_us, until_us
-- Kept as: view
WITH placed AS (
    SELECT
        coalesce(l.layout, 0) AS layout_number,
        p.call_key AS call_key, p.bytes, p.step, p.shared_outside,
        t.start_us, t.ready_us, t.reach, t.marks_itself,
        p.flags,
        coalesce(l.moved, FALSE) AS is_moved,
        -- Shared text ends anywhere between a position inside a block and the next, so a split is put midway.
        (p.flags // 4096) * 32 * p.tokens / p.bytes AS half_width,
        p.tokens + CASE WHEN is_moved THEN half_width ELSE 0 END AS depth,
        p.slack + half_width AS doubt,
        -- A change is made by one service, so only today's layout shares entries between services.
        CASE WHEN l.stabilised THEN p.stable_hash ELSE p.exact_hash END
            + CASE WHEN layout_number > 0 THEN t.service_id + layout_number ELSE 0 END AS entry,
        CASE WHEN l.stabilised THEN p.stable_age ELSE p.exact_age END IS NOT NULL AS seen_before,
        CASE WHEN l.stabilised THEN d.stable_common_bytes ELSE d.exact_common_bytes END AS common_bytes,
        CASE WHEN l.stabilised THEN d.stable_common_place ELSE d.exact_common_place END % 100000000000 AS common_place,
        coalesce(p.place = l.base_at, FALSE) OR coalesce(p.place = l.head_marker_at, FALSE)
            OR coalesce(p.place = l.deep_at, FALSE)
            -- The split falls where the shared text ends, which the hashes place only roughly: so every
            -- position up to it stands for the one marker. A text that nobody shares is written whole.
            OR coalesce(
                p.place % 100000000000 = l.split_at
                AND CASE WHEN p.place > 100000000000 THEN p.bytes <= common_bytes ELSE common_place <> l.split_at END,
                FALSE
            ) AS is_fixed,
        CASE WHEN is_moved THEN is_fixed OR p.flags & (l.moving_flag | l.previous_flag) <> 0 ELSE p.marked END
            AS is_marked,
        CASE WHEN is_moved THEN is_fixed ELSE p.flags & (1024 + 128 + 16) = 1024 END AS is_head,
        CASE
            WHEN NOT is_moved THEN p.is_long
            WHEN is_fixed THEN l.head_long
            ELSE l.tail_long
        END AS goes_long
    FROM positions AS p
    INNER JOIN traffic AS t ON p.call_key = t.call_key
    INNER JOIN depths AS d ON p.call_key = d.call_key
    LEFT JOIN layouts AS l ON p.workload = l.workload
),

first_writes AS (
    SELECT entry, min(start_us) AS first_write_us FROM placed WHERE is_marked GROUP BY entry
),

ranked AS (
    SELECT
        p.*,
        last_value(CASE WHEN p.is_marked THEN p.step END IGNORE NULLS) OVER deeper AS next_marker_step,
        lag(p.is_marked) OVER deeper AS follows_marker
    FROM placed AS p
    INNER JOIN first_writes AS f ON p.entry = f.entry
    WHERE p.is_marked OR (p.seen_before AND f.first_write_us <= p.start_us)
    WINDOW deeper AS (
        PARTITION BY p.layout_number, p.call_key ORDER BY p.bytes DESC ROWS BETWEEN UNBOUNDED PRECEDING AND CURRENT ROW
    )
)

SELECT
    layout_number AS layout, call_key, entry, start_us, ready_us, bytes, depth AS tokens, doubt AS slack, shared_outside,
    is_marked, is_head, goes_long AS is_long,
    is_marked OR CASE
        WHEN NOT marks_itself THEN next_marker_step - step < reach
        WHEN is_moved THEN FALSE
        -- OpenAI's own breakpoint also tries the end of the opening instructions.
        ELSE next_marker_step - step < reach OR flags & 8 <> 0
    END AS in_reach,
    -- The search stops at the first entry it finds, and renews only that one.
    in_reach AND NOT is_marked AND follows_marker AS renews
FROM ranked
WHERE next_marker_step IS NOT NULL
