-- Question: On which routes does the system text, or a long first message, keep changing?
-- Row: a call and such a `part` of its opening: 'system' or 'message'. Calls with the same text share a `variant`.
--   Where only a few calls vary, the others are steady: they may share a template with those, and have nothing to move.
--   A part that grows is a conversation, and what recurs in that is no template. Nor is it in a shuffled text.
-- Key: call_number, part
WITH parts AS (
    SELECT
        t.call_number, t.call_key, t.stratum, l.call_number IS NULL AS is_first_turn, k.first_item, 'system' AS part,
        t.system_hash AS variant, t.head_bytes - t.tools_bytes AS bytes, t.workload, t.call_weight, t.weighted_cost
    FROM traffic AS t
    LEFT JOIN turn_keys AS k ON t.call_number = k.call_number
    LEFT JOIN turn_links AS l ON t.call_number = l.call_number
    WHERE t.has_sections AND t.head_bytes > t.tools_bytes AND NOT t.is_shuffled
        AND t.workload NOT IN (SELECT workload FROM growing_calls WHERE is_system)
    UNION ALL
    SELECT
        t.call_number, t.call_key, t.stratum, l.call_number IS NULL, k.first_item, 'message',
        k.first_message_hash, k.opening_bytes - t.head_bytes, t.workload, t.call_weight, t.weighted_cost
    FROM traffic AS t
    INNER JOIN turn_keys AS k ON t.call_number = k.call_number
    LEFT JOIN turn_links AS l ON t.call_number = l.call_number
    WHERE t.has_sections AND k.opening_bytes - t.head_bytes >= getvariable('short_text_bytes')
        AND t.workload NOT IN (SELECT workload FROM growing_calls WHERE NOT is_system)
        -- Once a window has moved on, the first message is another one.
        AND l.history IS DISTINCT FROM 'trimmed'
),

varied AS (
    SELECT stratum, part FROM parts GROUP BY stratum, part
    HAVING count(DISTINCT variant) >= getvariable('text_min_variants')
),

weighted AS (
    SELECT
        p.*,
        CASE WHEN p.is_first_turn THEN p.call_weight ELSE 0 END AS first_turns,
        CASE
            WHEN p.variant <> lag(p.variant) OVER (PARTITION BY p.stratum, p.part ORDER BY p.call_number)
                THEN p.call_weight
            ELSE 0
        END AS switches
    FROM parts AS p
    INNER JOIN varied AS v ON p.stratum = v.stratum AND p.part = v.part
),

-- A deployed variant comes in long runs of calls. A user's own is scattered among the others.
rates AS (
    SELECT
        *,
        sum(switches) OVER same_part >= getvariable('switches_min_share') * sum(first_turns) OVER same_part
            AS switches_often,
        sum(switches) OVER same_variant < getvariable('switches_min_share') * sum(first_turns) OVER same_variant
            AS comes_in_runs
    FROM weighted
    WINDOW same_part AS (PARTITION BY stratum, part), same_variant AS (PARTITION BY stratum, part, variant)
),

scattered AS (
    SELECT
        stratum, part, switches_often, is_first_turn, weighted_cost, comes_in_runs,
        variant <> lag(variant) OVER (PARTITION BY stratum, part, comes_in_runs ORDER BY call_number) AS is_switch
    FROM rates
),

-- Deploys make variants too, but one after another, also where a rare prompt is scattered among a common one.
varying AS (
    SELECT stratum, part, count(CASE WHEN is_switch AND NOT comes_in_runs THEN 1 END) AS own_switches
    FROM scattered
    GROUP BY stratum, part, switches_often
    HAVING own_switches
        >= getvariable('switches_min_share') * count(CASE WHEN is_first_turn AND NOT comes_in_runs THEN 1 END)
        AND (switches_often OR (
            own_switches > getvariable('deploy_max_switches')
            AND is_dear(sum(CASE WHEN NOT comes_in_runs THEN weighted_cost END), sum(weighted_cost))
        ))
)

SELECT
    r.call_number, r.call_key, r.stratum, r.workload, r.part, r.variant, r.bytes, r.first_item, r.is_first_turn,
    r.comes_in_runs AND NOT r.switches_often AS is_steady,
    r.weighted_cost
FROM rates AS r
INNER JOIN varying AS v ON r.stratum = v.stratum AND r.part = v.part
