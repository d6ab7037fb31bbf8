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
    round(CAST(arg_max(exact_age, CASE WHEN exact_age IS NOT NULL THEN bytes END) AS DOUBLE), 3) AS gap_s,

    max(CASE WHEN exact_age <= 300 THEN tokens ELSE 0 END) AS depth_5m,
    max(CASE WHEN exact_age <= 1800 THEN tokens ELSE 0 END) AS depth_30m,
    max(CASE WHEN exact_age <= 3600 THEN tokens ELSE 0 END) AS depth_1h,
    max(CASE WHEN exact_age <= 43200 THEN tokens ELSE 0 END) AS depth_12h,

    max(CASE WHEN exact_age IS NOT NULL THEN tokens ELSE 0 END) AS exact_depth,
    arg_max(place, CASE WHEN exact_age IS NOT NULL THEN bytes END) AS exact_place,
    max(CASE WHEN stable_age IS NOT NULL THEN tokens ELSE 0 END) AS stable_depth,
    coalesce(arg_max(slack, CASE WHEN stable_age IS NOT NULL THEN bytes END), 0) AS stable_slack,
    max(CASE WHEN similar_call IS NOT NULL THEN tokens ELSE 0 END) AS similar_depth,
    arg_max(similar_call, CASE WHEN similar_call IS NOT NULL THEN bytes END) AS most_similar_call,

    max(CASE WHEN exact_age IS NOT NULL THEN bytes ELSE 0 END) AS exact_bytes,
    max(CASE WHEN sorted_age IS NOT NULL THEN bytes ELSE 0 END) AS sorted_bytes,
    max(CASE WHEN stable_age IS NOT NULL THEN bytes ELSE 0 END) AS stable_bytes,
    max(CASE WHEN exact_age <= l.life_s THEN bytes ELSE 0 END) AS exact_recent_bytes,
    max(CASE WHEN sorted_age <= l.life_s THEN bytes ELSE 0 END) AS sorted_recent_bytes,
    max(CASE WHEN stable_age <= l.life_s THEN bytes ELSE 0 END) AS stable_recent_bytes,
    -- The last place where an entry could end that a varying value does not spoil.
    max(CASE WHEN exact_age IS NOT NULL AND (marked OR (l.unmarked AND ends_head)) THEN tokens ELSE 0 END)
        AS unspoiled_depth,
    max(CASE WHEN exact_age <= l.life_s AND (marked OR (l.unmarked AND ends_head)) THEN tokens ELSE 0 END)
        AS unspoiled_recent_depth,
    -- What the call has in common with any other, earlier or later.
    max(CASE WHEN exact_age IS NOT NULL OR exact_wait IS NOT NULL THEN bytes ELSE 0 END) AS exact_common_bytes,
    max(CASE WHEN stable_age IS NOT NULL OR stable_wait IS NOT NULL THEN bytes ELSE 0 END) AS stable_common_bytes,
    coalesce(arg_max(place, CASE WHEN exact_age IS NOT NULL OR exact_wait IS NOT NULL THEN bytes END), -1)
        AS exact_common_place,
    coalesce(arg_max(place, CASE WHEN stable_age IS NOT NULL OR stable_wait IS NOT NULL THEN bytes END), -1)
        AS stable_common_place,

    max(CASE WHEN ends_head THEN tokens ELSE 0 END) AS head_end,
    max(CASE WHEN ends_head THEN bytes ELSE 0 END) AS head_bytes,
    max(CASE WHEN ends_head THEN slack ELSE 0 END) AS head_slack,
    max(CASE WHEN ends_previous_turn THEN tokens END) AS previous_turn_end,
    max(step) - max(CASE WHEN ends_previous_turn THEN step END) AS turn_steps,
    max(CASE WHEN marked THEN tokens END) AS marked_end,
    arg_max(place, CASE WHEN marked THEN bytes END) AS marked_place,
    max(CASE WHEN marked THEN slack END) AS marked_slack
FROM positions AS p
INNER JOIN lifetimes AS l ON p.call_key = l.call_key
GROUP BY p.call_key
