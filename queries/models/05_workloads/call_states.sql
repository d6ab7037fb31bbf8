-- Question: What state was each call in, before any replay?
-- Row: a call with hashes.
-- Key: call_number
SELECT
    t.call_number,
    k.previous_call,
    coalesce(k.resends_history, FALSE) AS resends_history,
    coalesce(k.history, 'kept') AS history,
    -- It repeats an earlier prompt further once its values and tool order are left aside.
    d.masked_bytes > d.exact_bytes AS is_new_variant,
    -- With few variants, such as three shuffled tools, each has been sent before, but less recently.
    is_new_variant OR (d.recent_masked_bytes > d.recent_exact_bytes AND d.recent_masked_bytes >= d.exact_bytes)
        AS is_unstable,
    -- It asked properly and the provider cached nothing.
    coalesce(
        t.takes_breakpoints AND t.cached_tokens = 0 AND t.written_tokens IS NOT NULL
            AND d.breakpoint_depth >= t.min_tokens,
        FALSE
    ) AS was_ignored,
    -- A cache with no breakpoint in sight was placed by a gateway.
    t.takes_breakpoints AND d.breakpoint_depth IS NULL AND t.cached_tokens > 0 AS was_marked_elsewhere,
    -- A new question made the provider drop the thinking that the entries of the last turns hold.
    coalesce(
        t.drops_thinking AND t.previous_thinking_blocks > 0 AND y.ends_with_question AND t.cached_tokens > 0
            AND t.read_tokens < d.exact_short_ttl_depth - d.masked_tolerance - getvariable('framing_tokens'),
        FALSE
    ) AS lost_thinking,
    -- The others keep their bill under every policy.
    t.is_one_pass AND (t.takes_breakpoints OR t.is_automatic) AND NOT was_ignored AND NOT was_marked_elsewhere
        AND NOT lost_thinking AS is_replayable
FROM traffic AS t
INNER JOIN depths AS d ON t.call_number = d.call_number
LEFT JOIN turn_keys AS y ON t.call_number = y.call_number
LEFT JOIN turn_links AS k ON t.call_number = k.call_number
