-- Question: How did each call's reported read compare with the replay of today's layout?
-- Row: a judged call that the replay covers.
-- Parameters: service, version, since_us, until_us
SELECT
    s.call_key AS call_key, s.workload, s.fold, s.start_us, s.total_tokens, s.read_tokens, s.billed_usd,
    s.input_price, s.read_price, s.write_price, s.long_price, s.caches_all, s.message_count,
    s.head_bytes > 0 AS has_head,
    coalesce(p.read_today, 0) AS expected,
    coalesce(p.read_slack, 0) + s.grain + 8 AS margin,
    CASE WHEN s.read_tokens > 0 AND s.read_tokens >= expected - margin THEN expected ELSE s.read_tokens END
        AS delivered,
    s.read_tokens > expected + CASE WHEN expected > 0 THEN margin ELSE 0 END AS unforeseen,
    -- Warmed by a call that was not recorded, or by another service: it stays warm while its marker stays.
    CASE WHEN unforeseen OR (expected > 0 AND p.shared_read = expected) THEN s.read_tokens ELSE 0 END
        AS warmed_elsewhere,
    coalesce(p.write_end, 0) AS today_write_end,
    coalesce(p.long_write_end, 0) AS today_long_end
FROM call_states AS s
LEFT JOIN (SELECT * FROM profiles WHERE layout = 0) AS p ON s.call_key = p.call_key
WHERE s.judged AND NOT s.beyond_replay
