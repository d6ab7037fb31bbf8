-- Question: Which routes send a prefix to one cache and then to another, and what tells those caches apart?
-- Row: such a stratum. The remedy is one scope for the whole route, except where a gateway picks the upstream for
--   conversations. It spreads them on purpose, so each only has to stay where it began.
-- Key: stratum
-- Only if: SELECT 1 FROM traffic GROUP BY stratum HAVING min(scope_id) <> max(scope_id)
-- Otherwise: SELECT stratum, '' AS varies, FALSE AS pins_conversations FROM strata WHERE FALSE
WITH switches AS (
    SELECT stratum, scope_id <> lag(scope_id) OVER (PARTITION BY stratum ORDER BY call_number) AS is_switch
    FROM traffic
),

-- A failover moves every conversation that is under way, but all at one time.
switching AS (
    SELECT stratum
    FROM switches
    GROUP BY stratum
    HAVING count(CASE WHEN is_switch THEN 1 END) > getvariable('deploy_max_switches')
),

moves AS (
    SELECT
        t.stratum,
        count(CASE WHEN s.previous_call IS NOT NULL THEN 1 END) > 1 AS changes_between_turns,
        bool_or(t.has_separate_accounts) AS has_separate_accounts
    FROM traffic AS t
    INNER JOIN call_states AS s ON t.call_number = s.call_number
    INNER JOIN depths AS d ON t.call_number = d.call_number
    INNER JOIN traffic AS earlier ON coalesce(s.previous_call, d.most_similar_call) = earlier.call_number
    WHERE t.is_judged AND t.scope_id <> earlier.scope_id AND t.stratum IN (SELECT stratum FROM switching)
    GROUP BY t.stratum
    HAVING count(*) > 1
)

SELECT
    m.stratum,
    CASE WHEN count(DISTINCT coalesce(c.host, '')) > 1 THEN 'host ' ELSE '' END
    || CASE WHEN count(DISTINCT coalesce(c.region, '')) > 1 THEN 'region ' ELSE '' END
    || CASE WHEN count(DISTINCT coalesce(c.workspace, '')) > 1 THEN 'workspace ' ELSE '' END
    || CASE WHEN count(DISTINCT c.account) > 1 AND m.has_separate_accounts THEN 'account ' ELSE '' END
    || CASE WHEN count(DISTINCT coalesce(c.upstream, '')) > 1 THEN 'upstream ' ELSE '' END
    || CASE WHEN count(DISTINCT c.partition_hash) > 1 THEN 'cache_key ' ELSE '' END AS varies,
    varies = 'upstream ' AND count(c.previous_turn_hash) > 0 AS pins_conversations
FROM moves AS m
INNER JOIN replayed_calls AS c ON m.stratum = c.stratum
GROUP BY m.stratum, m.changes_between_turns, m.has_separate_accounts
HAVING m.changes_between_turns OR NOT pins_conversations
