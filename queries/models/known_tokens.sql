-- Question: For which prefixes is the length in tokens known, rather than split by bytes?
-- Row: a prefix. `slack` is how many tokens the figure may be off by.
-- Parameters: service, since_us, until_us
WITH revealed AS (
    SELECT
        r.stable_hash, t.grain, t.workload,
        t.total_tokens * r.bytes / l.end_bytes AS by_bytes,
        t.needs_markers AND t.read_tokens + t.written_tokens > 0 AS cached,
        -- Best evidence first: a write ends at a marker, a prompt at its last block, a read at an entry.
        CASE
            WHEN cached AND r.bytes = l.mark_bytes THEN 1
            WHEN cached AND r.bytes = l.long_bytes AND t.lifetime_reported AND t.written_long_tokens > 0 THEN 2
            WHEN r.bytes = l.end_bytes THEN 3
            WHEN t.caches_all AND r.bytes = l.old_mark_bytes AND t.read_tokens > 0 THEN 4
        END AS evidence,
        CASE evidence
            WHEN 1 THEN t.read_tokens + t.written_tokens
            WHEN 2 THEN t.read_tokens + t.written_long_tokens
            WHEN 3 THEN t.total_tokens
            WHEN 4 THEN t.read_tokens + t.grain // 2
        END AS revealed_tokens
    FROM reuse AS r
    INNER JOIN landmarks AS l ON r.call_key = l.call_key
    INNER JOIN traffic AS t ON r.call_key = t.call_key
    WHERE t.one_pass AND (r.marked OR r.ends_prompt)
),

-- A read of a size that no write had ended at an earlier marker: the one whose estimate is nearest.
fallbacks AS (
    SELECT
        arg_min(r.stable_hash, abs(ln(t.total_tokens * r.bytes / l.end_bytes / t.read_tokens))) AS stable_hash,
        arg_min(t.total_tokens * r.bytes / l.end_bytes, abs(ln(t.total_tokens * r.bytes / l.end_bytes / t.read_tokens)))
            AS by_bytes,
        max(t.read_tokens) AS revealed_tokens,
        bool_or(t.previous_turn_hash IS NULL AND NOT t.held_on_server) AS opens
    FROM reuse AS r
    INNER JOIN landmarks AS l ON r.call_key = l.call_key
    INNER JOIN traffic AS t ON r.call_key = t.call_key
    WHERE t.one_pass AND t.needs_markers AND t.read_tokens > 0 AND t.total_tokens > 0
        AND r.marked_before AND r.exact_age IS NOT NULL AND r.in_opening
        AND t.workload + t.read_tokens NOT IN (SELECT workload + revealed_tokens FROM revealed WHERE evidence <= 2)
    GROUP BY r.call_key
),

sightings AS (
    SELECT stable_hash, evidence, grain, by_bytes, revealed_tokens FROM revealed
    UNION ALL
    -- In mid-conversation, a read that recurs is the prefix's; a lone one is of a turn that went unrecorded.
    SELECT stable_hash, 4, 1, avg(by_bytes), revealed_tokens
    FROM fallbacks
    GROUP BY stable_hash, revealed_tokens
    HAVING bool_or(opens) OR count(*) > 2
),

by_evidence AS (
    SELECT
        stable_hash, evidence, avg(revealed_tokens) AS tokens,
        max(revealed_tokens) - min(revealed_tokens) + CASE WHEN evidence = 4 THEN max(grain) // 2 ELSE 0 END AS slack
    FROM sightings
    -- Further from the estimate than any two texts differ, it was the count of another position.
    WHERE revealed_tokens BETWEEN by_bytes / 3 AND by_bytes * 3
    GROUP BY stable_hash, evidence
    HAVING max(revealed_tokens) <= 1.02 * min(revealed_tokens) + 16
),

-- Calls that share a prefix differ only in what follows it, so their totals give that part's density,
-- and with it the prefix's own length. This works before anything was ever cached.
followers AS (
    SELECT
        t.workload AS workload, l.repeated_hash AS stable_hash, count(*) AS calls,
        avg(l.end_bytes - l.repeated_bytes) AS rest_bytes,
        min(l.end_bytes - l.repeated_bytes) AS least_rest_bytes,
        avg(l.repeated_bytes / l.end_bytes) AS share,
        avg(t.total_tokens) AS mean_tokens,
        var_pop(l.end_bytes - l.repeated_bytes) * count(*) AS xx,
        covar_pop(l.end_bytes - l.repeated_bytes, t.total_tokens) * count(*) AS xy,
        var_pop(t.total_tokens) * count(*) AS yy
    FROM landmarks AS l
    INNER JOIN traffic AS t ON l.call_key = t.call_key
    WHERE t.one_pass AND NOT t.held_on_server AND l.repeated_bytes < l.end_bytes
    GROUP BY t.workload, l.repeated_hash
    HAVING count(*) > 1
),

densities AS (
    SELECT
        workload,
        sum(xy) / sum(xx) AS density,
        sqrt(greatest(sum(yy) - sum(xy) * sum(xy) / sum(xx), 1) / (sum(calls - 1) - 1) / sum(xx)) AS error
    FROM followers
    GROUP BY workload
    -- A line is followed far beyond the lengths that were seen only if it fits them almost perfectly.
    HAVING sum(xx) > 0 AND sum(calls - 1) >= 4 AND sum(xy) * sum(xy) >= sum(xx) * sum(yy)
        * CASE WHEN 36 * sum(xx) >= sum(calls * rest_bytes * rest_bytes) THEN 0.8 ELSE 0.995 END
),

candidates AS (
    SELECT stable_hash, evidence, tokens, CAST(slack AS DOUBLE) AS slack FROM by_evidence
    UNION ALL
    SELECT
        f.stable_hash,
        5,
        f.mean_tokens - d.density * f.rest_bytes,
        -- Only the part whose length varies was measured: what every call holds may be of another density.
        3 * d.error * f.rest_bytes + 8
            + least(2 * d.density * f.least_rest_bytes, 2 * f.mean_tokens * f.share * (1 - f.share))
    FROM followers AS f
    INNER JOIN densities AS d ON f.workload = d.workload
    WHERE d.density BETWEEN 0.03 AND 2 AND d.error < 0.1 * d.density AND f.mean_tokens > d.density * f.rest_bytes
)

SELECT stable_hash, arg_min(tokens, evidence) AS known, arg_min(slack, evidence) AS known_slack
FROM candidates
GROUP BY stable_hash
