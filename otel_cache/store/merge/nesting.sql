-- Question: Which spans only wrap another span of the same call?
-- Row: One wrapping span, with the innermost span beneath it (up to eight levels down).
WITH wraps AS (
    SELECT parent.call_key AS call_key, child.call_key AS inner_key
    FROM _sent_once AS parent
    INNER JOIN _sent_once AS child
        ON child.trace_id = parent.trace_id AND child.parent_span_id = parent.span_id
    WHERE parent.operation = child.operation
        AND parent.call_key <> child.call_key
        AND (
            parent.input_tokens = child.input_tokens
            OR (
                -- Another instrumentation saw the call too, and one of the two missed its usage.
                parent.source <> child.source
                AND (parent.input_tokens IS NULL OR child.input_tokens IS NULL)
                AND (parent.outcome = 'rejected') = (child.outcome = 'rejected')
                AND coalesce(parent.response_id = child.response_id, true)
            )
        )
    -- Several children are several attempts, each billed. The parent reports the last.
    QUALIFY row_number() OVER (
        PARTITION BY parent.call_key
        ORDER BY coalesce(parent.response_id = child.response_id, false) DESC,
            child.input_tokens IS NULL, child.start_us DESC, child.call_key
    ) = 1
),

two_levels AS (
    SELECT above.call_key AS call_key, coalesce(below.inner_key, above.inner_key) AS inner_key
    FROM wraps AS above
    LEFT JOIN wraps AS below ON below.call_key = above.inner_key
),

four_levels AS (
    SELECT above.call_key AS call_key, coalesce(below.inner_key, above.inner_key) AS inner_key
    FROM two_levels AS above
    LEFT JOIN two_levels AS below ON below.call_key = above.inner_key
)

SELECT above.call_key AS call_key, coalesce(below.inner_key, above.inner_key) AS inner_key
FROM four_levels AS above
LEFT JOIN four_levels AS below ON below.call_key = above.inner_key
