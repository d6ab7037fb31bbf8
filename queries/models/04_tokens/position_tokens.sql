-- Question: How many tokens into its prompt does each position lie?
-- Row: a kept position. Between known lengths, tokens are split by bytes. `tolerance` is how far that may be off.
-- Key: call_number, bytes
-- Kept as: view
WITH looked_up AS (
    SELECT
        r.call_number, r.bytes, e.end_bytes, t.total_tokens,
        -- The length may be from a call whose values were longer.
        CASE
            WHEN k.tokens <= t.total_tokens * (1 + getvariable('values_token_share'))
                THEN least(k.tokens, t.total_tokens)
        END AS known_tokens,
        k.tolerance AS known_tolerance
    FROM reuse AS r
    INNER JOIN prompt_ends AS e ON r.call_number = e.call_number
    INNER JOIN traffic AS t ON r.call_number = t.call_number
    LEFT JOIN known_lengths AS k ON r.masked_prefix = k.masked_prefix
),

outermost_known AS (
    SELECT
        call_number,
        min(bytes) AS first_bytes, min(known_tokens) AS first_tokens,
        max(bytes) AS last_bytes, max(known_tokens) AS last_tokens
    FROM looked_up
    WHERE known_tokens IS NOT NULL AND bytes < end_bytes
    GROUP BY call_number
),

-- A position lies between two of: the prompt's start, its first known position, its last one, and its end.
bracketed AS (
    SELECT
        p.call_number, p.bytes, p.known_tokens, p.known_tolerance,
        CASE WHEN p.bytes > k.last_bytes THEN k.last_bytes WHEN p.bytes > k.first_bytes THEN k.first_bytes
            ELSE 0 END AS from_bytes,
        CASE WHEN p.bytes > k.last_bytes THEN k.last_tokens WHEN p.bytes > k.first_bytes THEN k.first_tokens
            ELSE 0 END AS from_tokens,
        CASE WHEN p.bytes <= k.first_bytes THEN k.first_bytes WHEN p.bytes <= k.last_bytes THEN k.last_bytes
            ELSE p.end_bytes END AS to_bytes,
        CASE WHEN p.bytes <= k.first_bytes THEN k.first_tokens WHEN p.bytes <= k.last_bytes THEN k.last_tokens
            ELSE p.total_tokens END AS to_tokens,
        (p.bytes - from_bytes) / (to_bytes - from_bytes) AS byte_share,
        getvariable('max_density_ratio') - 1 AS extra_density
    FROM looked_up AS p
    LEFT JOIN outermost_known AS k ON p.call_number = k.call_number
)

SELECT
    call_number, bytes,
    CAST(round(coalesce(known_tokens, from_tokens + byte_share * (to_tokens - from_tokens))) AS BIGINT) AS tokens,
    CAST(round(CASE
        WHEN known_tokens IS NOT NULL THEN known_tolerance
        -- How far the position moves if the text on its shorter side is as dense as text can be.
        ELSE (to_tokens - from_tokens) * extra_density * byte_share * (1 - byte_share)
            / (1 + extra_density * least(byte_share, 1 - byte_share))
    END) AS BIGINT) AS tolerance
FROM bracketed
