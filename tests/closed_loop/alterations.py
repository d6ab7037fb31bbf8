"""Ways in which real applications shape a prompt. Each changes a `Prompt` in place for one turn."""

import random
import uuid

from otel_cache.demo.prompt import message, text_block
from otel_cache.demo.text import code, prose
from otel_cache.demo.workload import clock


def request_id(turn):
    return f"Request {uuid.UUID(int=random.Random(f'{turn.own}/{turn.number}').getrandbits(128))}.\n"


def counter(turn):
    return f"You have served {1000 + 7 * turn.conversation + turn.number} customers.\n"


def numbers(key, rows):
    rng = random.Random(key)
    return "".join(
        f"{rng.randrange(10**6)},{rng.uniform(0, 999):.2f},{rng.randrange(999)}\n" for _ in range(rows)
    )


def document_block(prompt, turn):
    prompt.messages[0]["content"].insert(0, text_block(prose(f"{turn.shared}/document", 8000)))


def dense_document_block(prompt, turn):
    prompt.messages[0]["content"].insert(0, text_block(code(f"{turn.shared}/document", 8000)))


def document_inline(prompt, turn, text=prose):
    first = prompt.messages[0]["content"][0]
    first["text"] = text(f"{turn.shared}/document", 8000) + first["text"]


def dense_document_inline(prompt, turn):
    document_inline(prompt, turn, code)


def one_of_five_documents(prompt, turn):
    which = random.Random(turn.own).randrange(5)
    prompt.messages[0]["content"].insert(0, text_block(prose(f"{turn.shared}/document/{which}", 6000)))


def few_shot(prompt, turn):
    roles = ["user", "assistant"] * 6
    prompt.messages[:0] = [
        message(role, prose(f"{turn.shared}/shot/{at}", 350)) for at, role in enumerate(roles)
    ]


def retrieved_context(prompt, turn):
    """Passages ride on the newest question only, and are gone from the history one turn later."""
    prompt.messages[-1]["content"].insert(0, text_block(prose(f"{turn.own}/{turn.number}/passages", 1500)))


def own_system_prompt(prompt, turn):
    prompt.system[0] = text_block(prose(f"{turn.own}/profile", 4000))


def own_system_block(prompt, turn):
    prompt.system.append(text_block(prose(f"{turn.own}/profile", 800)))


def own_system_ending(prompt, turn):
    prompt.system[0]["text"] += prose(f"{turn.own}/profile", 500)


def clock_block(prompt, turn):
    prompt.system.append(text_block(clock(turn)))


def price_list(prompt, turn):
    prompt.system[0]["text"] += numbers(turn.shared, 400)


def readings_in_system(prompt, turn):
    prompt.system.append(text_block(numbers(turn.own, 300)))


def readings_first(prompt, turn):
    prompt.system[0] = text_block(numbers(turn.own, 400))


def shuffled_schema(prompt, turn):
    schema = prompt.tools[0]["input_schema"]
    if turn.conversation % 2:
        schema["properties"] = dict(reversed(schema["properties"].items()))


def many_blocks(prompt, turn):
    for question in prompt.messages[2::2]:
        question["content"] += [
            text_block(prose(f"{question['content'][0]['text']}/{at}", 30)) for at in range(24)
        ]


def tool_loop(prompt, turn, parallel=1):
    for at in range(1, len(prompt.messages), 2):
        ids = [f"toolu_{turn.conversation}_{at}_{each}" for each in range(parallel)]
        prompt.messages[at]["content"] += [
            {"type": "tool_use", "id": name, "name": prompt.tools[0]["name"], "input": {"path": name}}
            for name in ids
        ]
        prompt.messages[at + 1]["content"] = [
            {
                "type": "tool_result",
                "tool_use_id": name,
                "content": code(f"{turn.own}/{name}", 1200 // parallel),
            }
            for name in ids
        ]


def parallel_tool_loop(prompt, turn):
    tool_loop(prompt, turn, parallel=15)


def sliding_window(prompt, turn):
    del prompt.messages[:-7]


def rewritten_summary(prompt, turn):
    prompt.messages[0]["content"].insert(0, text_block(prose(f"{turn.own}/summary/{turn.number}", 100)))


def dropped_thinking(prompt, turn):
    """Only the newest reply keeps its thinking."""
    if turn.number:
        thought = {
            "type": "thinking",
            "thinking": prose(f"{turn.own}/{turn.number}", 200),
            "signature": "c2ln",
        }
        prompt.messages[-2]["content"].insert(0, thought)


def thinking_budget(prompt, turn):
    prompt.settings["thinking"] = {"type": "enabled", "budget_tokens": 1024 * (turn.number + 1)}


def cache_key_per_call(prompt, turn):
    prompt.settings["prompt_cache_key"] = f"{turn.conversation}-{turn.number}"


def host_per_turn(prompt, turn):
    regions = ("us-east-1", "us-west-2", "us-east-2", "eu-west-1", "eu-central-1", "eu-west-3")
    prompt.url = prompt.url.replace("us-east-1", regions[turn.number])


def model_switch(prompt, turn):
    if turn.number == 3:
        prompt.model = "claude-opus-4-8"
