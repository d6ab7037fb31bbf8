-- Question: Where a provider reports no split of a write by TTL, how much of it do the request's breakpoints show to be long?
-- Row: One such call with a long breakpoint.
-- Key: unsplit_key
-- Kept as: table
-- Reading the lists costs more than all the rest of pricing, so it is done once, and only for these calls.
SELECT
    call_key AS unsplit_key,
    CASE
        WHEN len(list_filter(point_flags, lambda flags: is_short_breakpoint(flags))) = 0 THEN cache_write_tokens
        -- Where both TTLs occur, the long one covers the prompt up to its last breakpoint.
        ELSE least(cache_write_tokens, greatest(0, CAST(round(
            input_tokens / point_bytes[-1] * point_bytes[-list_position(
                list_reverse(list_transform(point_flags, lambda flags: is_long_breakpoint(flags))), TRUE
            )]
        ) AS BIGINT) - cache_read_tokens))
    END AS marked_long_tokens
FROM stored_calls
WHERE cache_write_tokens > 0 AND cache_write_long_tokens IS NULL
    AND len(list_filter(point_flags, lambda flags: is_long_breakpoint(flags))) > 0
