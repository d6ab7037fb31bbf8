-- Question: How many tokens into its prompt does each position lie?
-- Row: a position in a call's prompt, with its reuse. `slack` is how many tokens it may be off by.
-- Parameters: service, since_us, until_us
WITH looked_up AS (
    SELECT
        r.*, l.end_bytes, t.total_tokens, t.read_tokens,
        CASE
            WHEN NOT t.lifetime_reported OR t.written_tokens = 0 THEN NULL
            WHEN t.written_long_tokens = 0 THEN FALSE
            WHEN t.written_long_tokens = t.written_tokens THEN TRUE
        END AS reported_long,
        CASE WHEN k.known <= t.total_tokens * 1.02 THEN least(k.known, t.total_tokens) END AS known_here,
        k.known_slack
    FROM reuse AS r
    INNER JOIN landmarks AS l ON r.call_key = l.call_key
    INNER JOIN traffic AS t ON r.call_key = t.call_key
    LEFT JOIN known_tokens AS k ON r.stable_hash = k.stable_hash
),

knots AS (
    SELECT
        call_key,
        min(bytes) AS first_bytes, min(known_here) AS first_tokens,
        max(bytes) AS last_bytes, max(known_here) AS last_tokens
    FROM looked_up
    WHERE known_here IS NOT NULL AND bytes < end_bytes
    GROUP BY call_key
),

bracketed AS (
    SELECT
        p.*,
        CASE WHEN p.bytes > k.last_bytes THEN 3 WHEN p.bytes > k.first_bytes THEN 2
            WHEN k.first_bytes IS NOT NULL THEN 1 ELSE 0 END AS span,
        CASE span WHEN 3 THEN k.last_bytes WHEN 2 THEN k.first_bytes ELSE 0 END AS from_bytes,
        CASE span WHEN 3 THEN k.last_tokens WHEN 2 THEN k.first_tokens ELSE 0 END AS from_tokens,
        CASE span WHEN 2 THEN k.last_bytes WHEN 1 THEN k.first_bytes ELSE p.end_bytes END AS to_bytes,
        CASE span WHEN 2 THEN k.last_tokens WHEN 1 THEN k.first_tokens ELSE p.total_tokens END AS to_tokens,
        (p.bytes - from_bytes) / (to_bytes - from_bytes) AS share
    FROM looked_up AS p
    LEFT JOIN knots AS k ON p.call_key = k.call_key
)

SELECT
    call_key, place, flags, bytes, step, marked, marked_before, adds_value, stable_hash, exact_hash, shared_outside,
    asks_long, ends_head, ends_prompt, ends_previous_turn, in_opening,
    exact_age, sorted_age, stable_age, exact_wait, stable_wait, similar_call,
    CAST(round(coalesce(known_here, from_tokens + share * (to_tokens - from_tokens))) AS INTEGER) AS tokens,
    -- Allows for text on one side that is three times as dense as on the other.
    CAST(round(CASE
        WHEN known_here IS NOT NULL THEN known_slack
        ELSE (to_tokens - from_tokens) * 2 * share * (1 - share) / (1 + 2 * least(share, 1 - share))
    END) AS INTEGER) AS slack,
    -- For what it wrote, the provider's report outranks the lifetime that the request asked for.
    coalesce(CASE WHEN tokens - slack > read_tokens + 8 THEN reported_long END, asks_long) AS is_long,
    -- A marker here stays in place from turn to turn.
    in_opening AND NOT ends_prompt AND NOT ends_previous_turn AS stays_put
FROM bracketed
