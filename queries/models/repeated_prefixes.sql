-- Question: Which prefixes were sent more than once, leaving aside their values, model and scope?
-- Row: a prefix.
-- Parameters: service, since_us, until_us
WITH spread AS (
    SELECT
        moment, marks_itself, scope_id + model_id + message_settings AS cache_hash,
        unnest(point_stable) AS prefix,
        unnest(point_values) AS values_hash,
        unnest(point_order) AS order_hash,
        unnest(point_flags) AS flags
    FROM prompts
)

SELECT
    prefix,
    min(moment) AS first_moment,
    min(values_hash + order_hash) <> max(values_hash + order_hash) AS values_vary,
    min(cache_hash) <> max(cache_hash) AS caches_vary,
    bool_or(flags & 1 <> 0 OR (marks_itself AND flags & 4 <> 0)) AS ever_marked,
    bool_or(flags & 16 <> 0) AS ever_last
FROM spread
GROUP BY prefix
HAVING count(*) > 1
