"""The faults that people report, as alterations that combine freely, and their healthy look-alikes.

Those that change single messages must run before those that cut the history or add to its end.
"""

import base64
import json
import random
import uuid

from otel_cache.demo.prompt import message, text_block
from otel_cache.demo.text import prose, tool

# An agent calls tools twice for each answer.
CALLS_PER_QUESTION = 3
STUB = "[removed]"
# The system prompt that these alterations expect. It is above every model's minimum.
RULES_TOKENS = 4500


def together(*alterations):
    def alter(prompt, turn):
        for each in alterations:
            each(prompt, turn)

    return alter


def _dice(turn, purpose):
    return random.Random(f"{turn.own}/{turn.number}/{purpose}")


def _blocks(messages, kind):
    return [block for it in messages for block in it["content"] if block["type"] == kind]


def _questions(prompt):
    return [it for it in prompt.messages[::2] if not _blocks([it], "tool_result")]


# What is sent when nothing is wrong


def agent(prompt, turn, result_tokens=400, shared=False):
    """With `shared`, all conversations make the same calls and get the same results."""
    for number in range(1, turn.number + 1):
        if shared or number % CALLS_PER_QUESTION:
            key = f"{turn.shared if shared else turn.own}/{number}/call"
            call_id = f"call_{random.Random(key).getrandbits(64):016x}"
            arguments = {name: prose(f"{key}/{name}", 4).strip() for name in ("pattern", "path", "mode")}
            use = {"type": "tool_use", "id": call_id, "name": "look", "input": arguments}
            result = {"type": "tool_result", "tool_use_id": call_id, "content": prose(key, result_tokens)}
            prompt.messages[2 * number - 1]["content"], prompt.messages[2 * number]["content"] = (
                [use],
                [result],
            )


def document(prompt, turn):
    """It opens the first message, in one block with the question."""
    first = prompt.messages[0]["content"][0]
    first["text"] = _document(turn) + first["text"]


def _document(turn):
    return prose(f"{turn.shared}/document", 4500)


def own_prompt(prompt, turn):
    prompt.system[0] = text_block(prose(f"{turn.own}/rules", RULES_TOKENS))


def routing_prompt(prompt, turn):
    """A short prompt over the end of the conversation."""
    prompt.system, prompt.tools = [text_block(prose(f"{turn.shared}/routing", 80))], []
    del prompt.messages[:-3]


# Varying text ahead of fixed text

TEXTS = {
    "name": lambda key: f"You are helping {prose(key, 4).title()}",
    "memory": lambda key: prose(key, 120),
    "passages": lambda key: prose(key, random.Random(key).randrange(300, 900)),
}


def varying_text(prompt, turn, *, kind, spot, per, in_message=False):
    """`spot` is top, middle or bottom, of the system prompt or of the `document`."""
    period = {"call": turn.number, "turn": len(_questions(prompt)), "conversation": ""}[per]
    text = TEXTS[kind](f"{turn.own}/{period}/{kind}/{spot}/{in_message}")
    block = prompt.messages[0]["content"][0] if in_message else prompt.system[0]
    # The middle is found in the fixed text, so that other varying text does not shift it.
    lines = (_document(turn) if in_message else prose(turn.shared, RULES_TOKENS)).splitlines(keepends=True)
    line = {"top": "", "middle": lines[len(lines) // 2], "bottom": lines[-1]}[spot]
    block["text"] = block["text"].replace(line, line + text, 1)


def question_first(prompt, turn):
    """Of a `document`."""
    first = prompt.messages[0]["content"][0]
    last_line = _document(turn).splitlines(keepends=True)[-1]
    before, _, question = first["text"].partition(last_line)
    first["text"] = question + before + last_line


# Tools


def picked_tools(prompt, turn):
    """Half of them, picked anew for each question."""
    dice = random.Random(f"{turn.own}/{len(_questions(prompt))}/tools")
    picked = dice.sample(range(len(prompt.tools)), len(prompt.tools) // 2)
    prompt.tools = [prompt.tools[at] for at in sorted(picked)]


def growing_tools(prompt, turn):
    late = random.Random(turn.own).sample(range(6), 6)[: turn.number // 3]
    prompt.tools += [tool(f"{turn.shared}/late/{number}") for number in late]


# History that is rewritten. All but the images and the reminder are an `agent`'s.


def dropped_thinking(prompt, turn):
    """It is kept until the next question."""
    for number in range(turn.number, 0, -1):
        reply = prompt.messages[2 * number - 1]
        if not _blocks([reply], "tool_use"):
            break
        thought = prose(f"{turn.own}/{number}/thought", 100)
        reply["content"].insert(0, {"type": "thinking", "thinking": thought, "signature": "c2ln"})


def dropped_images(prompt, turn):
    """Only the newest two questions keep theirs."""
    for number, question in list(enumerate(_questions(prompt)))[-2:]:
        data = base64.b64encode(random.Random(f"{turn.own}/{number}").randbytes(6000)).decode()
        source = {"type": "base64", "media_type": "image/png", "data": data}
        question["content"].insert(0, {"type": "image", "source": source})


def dropped_results(prompt, turn, every=1):
    """All but the newest two become a stub, in batches of `every`."""
    results = _blocks(prompt.messages, "tool_result")
    for result in results[: max(0, len(results) - 2) // every * every]:
        result["content"] = STUB


def removed_reminder(prompt, turn):
    _questions(prompt)[-1]["content"].append(text_block(prose(f"{turn.shared}/reminder", 60)))


def regenerated_ids(prompt, turn):
    for kind, field in (("tool_use", "id"), ("tool_result", "tool_use_id")):
        for block in _blocks(prompt.messages, kind):
            dice = random.Random(f"{block[field]}/{len(_questions(prompt))}")
            block[field] = f"call_{dice.getrandbits(64):016x}"


def reserialized_arguments(prompt, turn):
    """The calls of earlier questions come back from a database that sorts their keys."""
    earlier = prompt.messages[: prompt.messages.index(_questions(prompt)[-1])]
    for use in _blocks(earlier, "tool_use"):
        use["input"] = dict(sorted(use["input"].items()))


# A sliding window, which always begins with a question


def _begin_at_first(prompt, fits):
    starts = [*map(prompt.messages.index, _questions(prompt))]
    del prompt.messages[: next((at for at in starts if fits(prompt.messages[at:])), starts[-1])]


def window_of_messages(prompt, turn):
    _begin_at_first(prompt, lambda kept: len(kept) <= 13)


def window_of_bytes(prompt, turn):
    _begin_at_first(prompt, lambda kept: len(json.dumps(kept)) <= 16_000)


# A scope or a setting


def rotated_keys(prompt, turn):
    name = {"messages": "x-api-key", "generateContent": "x-goog-api-key"}.get(prompt.api, "authorization")
    key = f"key-{_dice(turn, 'key').randrange(4)}"
    prompt.headers = {name: f"Bearer {key}" if name == "authorization" else key}


def random_cache_key(prompt, turn):
    prompt.settings["prompt_cache_key"] = str(uuid.UUID(int=_dice(turn, "cache key").getrandbits(128)))


def changing_upstream(prompt, turn):
    prompt.upstream = f"Host {_dice(turn, 'upstream').choice('ABCDEF')}"


def changing_tool_choice(prompt, turn):
    prompt.settings["tool_choice"] = {"type": _dice(turn, "choice").choice(["auto", "any"])}


def changing_effort(prompt, turn):
    effort = _dice(turn, "effort").choice(["low", "medium", "high"])
    nested = prompt.api == "responses"
    prompt.settings |= {"reasoning": {"effort": effort}} if nested else {"reasoning_effort": effort}


# An end that is dropped each turn


def _state(turn):
    return prose(f"{turn.own}/{turn.number}/state", 150)


def last_block(prompt, turn):
    prompt.messages[-1]["content"].append(text_block(_state(turn)))


def last_message(prompt, turn):
    prompt.messages.append(message("user", _state(turn)))


def transcript(prompt):
    return "\n".join(f"{it['role']}: {it['content'][0]['text']}" for it in prompt.messages)


def joined_history(prompt, turn):
    prompt.messages = [message("user", transcript(prompt))]


def shuffled_sentences(prompt, turn):
    sentences = prompt.system[0]["text"].splitlines()
    _dice(turn, "order").shuffle(sentences)
    prompt.system = [text_block("\n".join(sentences))]
