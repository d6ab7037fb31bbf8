-- Question: Which arrangements of prompt and markers are replayed for each workload?
-- Row: a workload and a layout. Layout 0 is today's traffic.
-- Parameters: service, version, since_us, until_us
WITH shapes AS (
    -- Fixed markers: 0 today's, 1 the head, 2 also a shared block after it, 3 also a split block.
    -- Moving marker: 0 none, 1 on the last block, 2 a little before it.
    SELECT fixed_shape, moving_shape, padded
    FROM (SELECT unnest([0, 1, 2, 3]) AS fixed_shape) AS f
    CROSS JOIN (SELECT unnest([0, 1, 2]) AS moving_shape) AS m
    CROSS JOIN (SELECT unnest([FALSE, TRUE]) AS padded) AS p
    WHERE fixed_shape > 0 OR moving_shape = 0
),

arranged AS (
    SELECT
        a.workload AS workload,
        s.fixed_shape + 4 * s.moving_shape + 12 * CAST(s.padded AS INTEGER) + 24 * CAST(a.stabilised AS INTEGER)
            AS layout,
        a.stabilised, s.padded, s.fixed_shape > 0 AS moved,
        CASE WHEN s.fixed_shape = 1 THEN a.base_place END AS base_at,
        CASE WHEN s.fixed_shape > 0 THEN a.head_place END AS head_at,
        CASE WHEN s.fixed_shape = 2 THEN a.deep_place END AS deep_at,
        CASE WHEN s.fixed_shape = 3 THEN a.split_place END AS split_at,
        CASE WHEN s.fixed_shape = 3 THEN a.split_byte END AS split_at_byte,
        CASE s.moving_shape WHEN 0 THEN 0 WHEN 1 THEN a.tail_flag ELSE a.early_tail_flag END AS moving_flag,
        -- OpenAI never looks back from a marker. Claude does, but only so far.
        w.cache_kind = 'implicit' OR coalesce(w.longest_turn >= w.look_back_steps, FALSE) AS needs_previous,
        w.pad_tokens, w.head_long, w.tail_long, w.varying_head_share, w.varying_message_share,
        s.fixed_shape, w.takes_markers, w.marked_calls, w.minimum_is_known, w.short_heads, w.tail_pays
    FROM anchors AS a
    INNER JOIN workloads AS w ON a.workload = w.workload
    CROSS JOIN shapes AS s
)

SELECT
    workload, layout, stabilised, padded, moved, base_at, deep_at, split_at, split_at_byte, moving_flag,
    -- A split inside the head's last block replaces the marker at that block's end.
    CASE WHEN split_at IS NULL OR split_at <> head_at THEN head_at END AS head_marker_at,
    CASE WHEN needs_previous THEN moving_flag * 8 ELSE 0 END AS previous_flag,
    CASE WHEN padded THEN pad_tokens ELSE 0 END AS added_tokens,
    head_long, tail_long, varying_head_share, varying_message_share
FROM arranged
WHERE moving_flag IS NOT NULL
    AND (takes_markers OR NOT moved)
    AND NOT (moved AND moving_flag = 0 AND coalesce(tail_pays, FALSE))
    AND (NOT padded OR (minimum_is_known AND short_heads > 0))
    AND CASE fixed_shape
        WHEN 0 THEN layout = 0 OR marked_calls > 0
        WHEN 1 THEN head_at IS NOT NULL OR moving_flag > 0
        WHEN 2 THEN deep_at IS NOT NULL
        ELSE split_at IS NOT NULL
    END
