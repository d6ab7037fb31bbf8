-- Question: What state was each call's prefix in, before any replay?
-- Row: a call of `traffic`, with its depths where it has hashes.
-- Parameters: service, version, since_us, until_us
-- Kept as: view
SELECT
    t.*,
    d.* EXCLUDE (call_key),
    k.previous_call,
    coalesce(k.same_history, FALSE) AS resends_history,
    t.read_tokens + coalesce(t.written_tokens, 0) AS cached_tokens,
    d.stable_bytes > d.exact_bytes AS never_sent_exactly,
    -- With few variants, such as three shuffled tools, each has been sent before, but less recently.
    never_sent_exactly
        OR (d.stable_recent_bytes > d.exact_recent_bytes AND d.stable_recent_bytes >= d.exact_bytes) AS unstable,
    -- It asked properly and the provider cached nothing.
    coalesce(
        t.needs_markers AND cached_tokens = 0 AND t.written_tokens IS NOT NULL AND d.marked_end >= t.minimum,
        FALSE
    ) AS ignored,
    -- These keep their bill under every policy. A cache with no marker in sight was placed by a gateway.
    NOT t.hashed OR NOT t.one_pass OR ignored OR NOT (t.needs_markers OR t.caches_all)
        OR (t.needs_markers AND d.marked_end IS NULL AND cached_tokens > 0) AS beyond_replay
FROM traffic AS t
LEFT JOIN depths AS d ON t.call_key = d.call_key
LEFT JOIN turn_links AS k ON t.call_key = k.call_key
