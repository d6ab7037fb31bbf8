-- Question: Where does each prompt leave the paths that earlier prompts took?
-- Row: a call that has a prefix in common with another.
-- Parameters: service, since_us, until_us
WITH spread AS (
    SELECT
        call_key, moment,
        unnest(point_stable) AS prefix,
        unnest(point_bytes) AS bytes,
        unnest(point_flags) AS flags
    FROM prompts
),

deepest AS (
    SELECT
        s.call_key AS call_key,
        bool_or(r.values_vary) AS has_varying_values,
        -- The flags ride in the low bits of the depth, since max() is far cheaper than arg_max().
        max(CASE WHEN r.first_moment < s.moment THEN CAST(s.bytes AS BIGINT) * 4096 + s.flags % 4096 END) AS fork,
        arg_max(s.prefix, CASE WHEN r.first_moment < s.moment THEN s.bytes END) AS fork_prefix
    FROM spread AS s
    INNER JOIN repeated_prefixes AS r ON s.prefix = r.prefix
    GROUP BY s.call_key
)

SELECT
    d.call_key AS call_key, d.has_varying_values, d.fork_prefix, r.ever_last,
    d.fork // 4096 AS fork_bytes,
    d.fork % 4096 AS fork_flags,
    -- Then the entry that it reads, if any, lies further back.
    coalesce(r.caches_vary OR NOT r.ever_marked, FALSE) AS needs_older_entries
FROM deepest AS d
LEFT JOIN repeated_prefixes AS r ON d.fork_prefix = r.prefix
