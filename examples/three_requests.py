"""Prints the exchange log that docs/architecture.md follows through the replay."""

import json

RULES = "Answer from the handbook only. " * 400
REQUESTS = [
    ("09:00:00", "Who approves leave?"),
    ("09:01:00", "When is payday?"),
    ("09:08:00", "Is lunch paid?"),
]

for time, question in REQUESTS:
    system = {"type": "text", "text": f"It is {time}. {RULES}", "cache_control": {"type": "ephemeral"}}
    usage = {"input_tokens": 10, "cache_creation_input_tokens": 3000, "cache_read_input_tokens": 0}
    exchange = {
        "time": f"2027-01-04T{time}Z",
        "service": "handbook",
        "url": "https://api.anthropic.com/v1/messages",
        "request": {
            "model": "claude-sonnet-5",
            "system": [system],
            "messages": [{"role": "user", "content": question}],
        },
        "response": {"id": f"msg_{time}", "model": "claude-sonnet-5", "usage": usage},
    }
    print(json.dumps(exchange))
