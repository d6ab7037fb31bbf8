-- Question: How deep does each call repeat earlier ones, exactly and once stabilised?
-- Row: a call with hashes. Depths are in tokens, unless named for bytes; "recent" is within its lifetime.
-- Parameters: service, since_us, until_us
WITH lifetimes AS (
    SELECT
        t.call_key AS call_key,
        CASE WHEN m.any_long THEN t.long_s ELSE t.short_s END AS life_s,
        m.call_key IS NULL AS unmarked
    FROM traffic AS t
    LEFT JOIN (SELECT call_key, bool_or(is_long) AS any_long FROM positions WHERE marked GROUP BY call_key) AS m
        ON t.call_key = m.call_key
)

SELECT
    p.call_key AS call_key,
    any_value(l.life_s) AS lifetime_s,
    arg_max(exact_age, bytes) FILTER (WHERE exact_age IS NOT NULL) AS gap_s,

    coalesce(max(tokens) FILTER (WHERE exact_age <= 300), 0) AS depth_5m,
    coalesce(max(tokens) FILTER (WHERE exact_age <= 1800), 0) AS depth_30m,
    coalesce(max(tokens) FILTER (WHERE exact_age <= 3600), 0) AS depth_1h,
    coalesce(max(tokens) FILTER (WHERE exact_age <= 43200), 0) AS depth_12h,

    coalesce(max(tokens) FILTER (WHERE exact_age IS NOT NULL), 0) AS exact_depth,
    arg_max(place, bytes) FILTER (WHERE exact_age IS NOT NULL) AS exact_place,
    coalesce(max(tokens) FILTER (WHERE stable_age IS NOT NULL), 0) AS stable_depth,
    coalesce(arg_max(slack, bytes) FILTER (WHERE stable_age IS NOT NULL), 0) AS stable_slack,
    coalesce(max(tokens) FILTER (WHERE similar_call IS NOT NULL), 0) AS similar_depth,
    arg_max(similar_call, bytes) FILTER (WHERE similar_call IS NOT NULL) AS most_similar_call,

    coalesce(max(bytes) FILTER (WHERE exact_age IS NOT NULL), 0) AS exact_bytes,
    coalesce(max(bytes) FILTER (WHERE sorted_age IS NOT NULL), 0) AS sorted_bytes,
    coalesce(max(bytes) FILTER (WHERE stable_age IS NOT NULL), 0) AS stable_bytes,
    coalesce(max(bytes) FILTER (WHERE exact_age <= l.life_s), 0) AS exact_recent_bytes,
    coalesce(max(bytes) FILTER (WHERE sorted_age <= l.life_s), 0) AS sorted_recent_bytes,
    coalesce(max(bytes) FILTER (WHERE stable_age <= l.life_s), 0) AS stable_recent_bytes,
    -- The last place where an entry could end that a varying value does not spoil.
    coalesce(max(tokens) FILTER (WHERE exact_age IS NOT NULL AND (marked OR (l.unmarked AND flags & 8 <> 0))), 0)
        AS unspoiled_depth,
    coalesce(max(tokens) FILTER (WHERE exact_age <= l.life_s AND (marked OR (l.unmarked AND flags & 8 <> 0))), 0)
        AS unspoiled_recent_depth,
    -- What the call has in common with any other, earlier or later.
    coalesce(max(bytes) FILTER (WHERE exact_age IS NOT NULL OR exact_again), 0) AS exact_common_bytes,
    coalesce(max(bytes) FILTER (WHERE stable_age IS NOT NULL OR stable_again), 0) AS stable_common_bytes,
    coalesce(arg_max(place, bytes) FILTER (WHERE exact_age IS NOT NULL OR exact_again), -1) AS exact_common_place,
    coalesce(arg_max(place, bytes) FILTER (WHERE stable_age IS NOT NULL OR stable_again), -1) AS stable_common_place,

    coalesce(max(tokens) FILTER (WHERE flags & 8 <> 0), 0) AS head_end,
    coalesce(max(bytes) FILTER (WHERE flags & 8 <> 0), 0) AS head_bytes,
    coalesce(max(slack) FILTER (WHERE flags & 8 <> 0), 0) AS head_slack,
    max(tokens) FILTER (WHERE flags & 128 <> 0) AS previous_turn_end,
    max(step) - max(step) FILTER (WHERE flags & 128 <> 0) AS turn_steps,
    max(tokens) FILTER (WHERE marked) AS marked_end,
    arg_max(place, bytes) FILTER (WHERE marked) AS marked_place,
    max(slack) FILTER (WHERE marked) AS marked_slack
FROM positions AS p
INNER JOIN lifetimes AS l ON p.call_key = l.call_key
GROUP BY p.call_key
