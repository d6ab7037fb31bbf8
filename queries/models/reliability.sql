-- Question: What share of the reads that the replay expected did the provider deliver?
-- Row: a workload.
-- Parameters: service, version, since_us, until_us
SELECT
    workload,
    count(*) FILTER (WHERE expected > 0) >= 5 AS is_measured,
    CASE WHEN is_measured THEN sum(least(delivered, expected)) / sum(expected) ELSE 1 END AS delivered_share,
    count(*) FILTER (WHERE unforeseen) AS unforeseen_reads,
    count(*) FILTER (WHERE read_tokens > 0) AS reads
FROM outcomes
GROUP BY workload
