-- Question: What do each workload's edits of its history change?
-- Row: a workload and a kind of edit, the most frequent first. `detail` is NULL where only the text can tell.
-- Key: workload, detail
SELECT t.workload, e.detail, count(*) AS edits
FROM history_edits AS e
INNER JOIN traffic AS t ON e.call_number = t.call_number
WHERE e.history = 'edited'
GROUP BY t.workload, e.detail
ORDER BY t.workload, edits DESC, e.detail
