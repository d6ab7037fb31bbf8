"""Seeded, undesigned traffic: conversations that branch, overlap, pause and move their breakpoints."""

import random

from otel_cache.demo.prompt import message, text_block
from otel_cache.demo.text import code, prose, tool
from tests.support.prompts import Prompt
from tests.support.workloads import CHAT, CONVERSE, MESSAGES, RESPONSES, Send, Workload

# The address, the model, and its short and long TTL.
TARGETS = {
    "claude": (MESSAGES, "claude-sonnet-5", "5m", "1h"),
    "converse": (CONVERSE, "us.anthropic.claude-sonnet-4-6", "5m", "1h"),
    "openai": (RESPONSES, "gpt-6-sol", "30m", "30m"),
    "automatic": (CHAT, "gpt-5", None, None),
}
PLACEMENTS = [(), ("system",), ("last",), ("system", "last"), ("tools", "system", "previous", "last")]


def random_sends(target, seed, calls=200):
    service = f"{target}-{seed}"
    rng = random.Random(service)
    url, model, short, long = TARGETS[target]
    head_ttl, tail_ttl = rng.choice([(short, short), (short, short), (long, short), (long, long)])
    placements = rng.sample(PLACEMENTS, 3) if short else [()]
    pace_s = rng.choice([20, 90, 400])
    tools = [tool(f"{service}/{number}") for number in range(rng.choice([0, 3, 8]))]
    rules = [prose(f"{service}/rules/{number}", rng.choice([600, 1500, 4000])) for number in range(3)]
    start_s, conversations = Workload.start_s, []
    for number in range(calls):
        start_s += rng.uniform(0.05, 0.9) if rng.random() < 0.1 else rng.expovariate(1 / pace_s)
        if conversations and rng.random() < 0.75:
            system, turns = rng.choice(conversations[-6:])
            turns = [*turns, prose(f"{service}/{number}/reply", rng.randrange(20, 500))]
        else:
            system, turns = rng.choice(rules), []
        turns = [*turns, rng.choice([prose, prose, code])(f"{service}/{number}", rng.randrange(20, 700))]
        conversations.append((system, turns))
        messages = [message(("user", "assistant")[at % 2], text) for at, text in enumerate(turns)]
        prompt = Prompt(url, model, [dict(each) for each in tools], [text_block(system)], messages)
        for place in rng.choice(placements):
            if place != "tools" or target != "openai":
                prompt.mark(place, head_ttl if place in ("tools", "system") else tail_ttl)
        yield Send(service, start_s, url.format(model=model), prompt.body(), ttft_s=rng.uniform(0.3, 2))
