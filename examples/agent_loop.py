"""An agent with no tracing, and a clock in its system prompt that makes every call miss the cache."""

import argparse
from datetime import datetime

from stand_in_provider import HANDBOOK, MODEL, stand_in_client

TOOLS = [
    {
        "name": "look_up_order",
        "description": "The status and history of an order.",
        "input_schema": {"type": "object", "properties": {"order": {"type": "string"}}},
    }
]


def look_up_order(order):
    return f"Order {order} was packed, handed to the courier and held at the depot. " * 10


def solve(client, task, fixed):
    # The fix: the time goes into the first message once, and the system prompt stays the same.
    messages = [{"role": "user", "content": f"It is {datetime.now()}. {task}" if fixed else task}]
    while True:
        system = HANDBOOK if fixed else f"It is {datetime.now()}.\n{HANDBOOK}"
        reply = client.messages.create(
            model=MODEL,
            max_tokens=500,
            tools=TOOLS,
            system=[{"type": "text", "text": system, "cache_control": {"type": "ephemeral"}}],
            messages=messages,
            cache_control={"type": "ephemeral"},
        )
        if reply.stop_reason != "tool_use":
            return reply.content[0].text
        results = [
            {"type": "tool_result", "tool_use_id": block.id, "content": look_up_order(**block.input)}
            for block in reply.content
            if block.type == "tool_use"
        ]
        messages += [{"role": "assistant", "content": reply.content}, {"role": "user", "content": results}]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--fixed", action="store_true", help="keep the clock out of the system prompt")
    fixed = parser.parse_args().fixed
    client = stand_in_client()
    for task in ("Where is my lamp?", "Why was I billed twice?", "Cancel my desk.", "Is the sofa late?"):
        print(task, solve(client, task, fixed))
