"""What the replay expects each judged call to read today, oldest first."""

_SQL = """
SELECT c.service, c.response_id, c.cache_read_tokens, coalesce(u.read_today, 0) AS predicted_read_tokens
FROM traffic AS t
INNER JOIN replayed_calls AS c ON t.call_key = c.call_key
LEFT JOIN cache_uses AS u ON t.call_number = u.call_number AND u.layout = 0
WHERE t.is_judged AND t.has_hashes
ORDER BY t.call_number
"""


def predictions(session):
    return session.sql(_SQL)
