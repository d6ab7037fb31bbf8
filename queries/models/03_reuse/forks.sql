-- Question: Where does each prompt leave the paths that earlier prompts took?
-- Row: a call that has content in common with another. Its fork is the last position that an earlier call sent.
-- Key: call_number
WITH repeated AS (
    SELECT
        p.call_number, p.content_hash, r.values_vary,
        CASE WHEN r.first_call < p.call_number THEN p.bytes END AS seen_bytes,
        (p.was_before_last_block OR p.was_before_last_message) AND NOT p.was_last_block AND NOT p.in_opening
            AS was_just_before_the_end
    FROM all_positions AS p
    INNER JOIN repeated_content AS r ON p.content_hash = r.content_hash
),

deepest AS (
    SELECT
        call_number,
        bool_or(values_vary) AS has_varying_values,
        max(seen_bytes) AS fork_bytes,
        arg_max(content_hash, seen_bytes) AS fork_hash,
        max(CASE WHEN was_just_before_the_end THEN seen_bytes END) = max(seen_bytes) AS drops_previous_end
    FROM repeated
    GROUP BY call_number
)

SELECT
    d.call_number, d.fork_bytes, d.fork_hash, d.has_varying_values,
    -- The previous turn's last block or message was not sent again.
    coalesce(d.drops_previous_end, FALSE) AS drops_previous_end,
    r.ended_a_prompt AS continues_a_prompt,
    -- No breakpoint wrote an entry at the fork, or one did in another cache. So a read would end before the fork.
    coalesce(r.caches_vary OR NOT r.was_marked, FALSE) AS may_read_less
FROM deepest AS d
LEFT JOIN repeated_content AS r ON d.fork_hash = r.content_hash
