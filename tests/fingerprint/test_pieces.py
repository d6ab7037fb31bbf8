"""Pieces tile an opening, and text that varies disturbs only those around it."""

import base64
import json
import random
from itertools import groupby

import pytest

from otel_cache.fingerprint import MESSAGES, SYSTEM, unpack_place
from otel_cache.fingerprint.text import from_text, to_text
from tests.support.prints import fingerprint

SEEDS = range(5)


def words(rng, count):
    return " ".join("".join(rng.choices("etaoinshrdlu", k=rng.randint(2, 9))) for _ in range(count))


def chinese(rng, count):
    return "".join(chr(rng.randrange(0x4E00, 0x9FA0)) for _ in range(count))


# Each is 9 to 14 KB long.
SHAPES = {
    "paragraphs": lambda rng: "\n\n".join(words(rng, rng.randint(10, 70)) for _ in range(45)),
    "numbered lines": lambda rng: "\n".join(f"{at}. é {words(rng, 14)}" for at in range(120)),
    "one line": lambda rng: words(rng, 1600),
    "chinese": lambda rng: "\u3002".join(chinese(rng, rng.randint(8, 40)) for _ in range(150)),
    "chinese without stops": lambda rng: chinese(rng, 3600),
    "json": lambda rng: json.dumps({words(rng, 1): [words(rng, 1)] for _ in range(700)}, separators=",:"),
    "base64": lambda rng: base64.b64encode(rng.randbytes(8000)).decode(),
}


def ask(system, first="Why?", *later):
    messages = [
        {"role": ("user", "assistant")[at % 2], "content": it} for at, it in enumerate([first, *later])
    ]
    return fingerprint({"system": system, "messages": messages})


def pieces(prints):
    return list(zip(prints.piece_hashes, prints.piece_sizes, strict=True))


def bytes_not_in(prints, other):
    return sum(size for name, size in pieces(prints) if name not in other.piece_hashes)


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("seed", SEEDS)
def test_pieces_tile_each_block(shape, seed):
    rng = random.Random(seed)
    texts = ["Hi", SHAPES[shape](rng), "", f"It is 09:05. {words(rng, 200)}"]
    blocks = [{"type": "text", "text": text} for text in texts]
    prints = ask(blocks, blocks)
    placed = zip(map(unpack_place, prints.piece_places), prints.piece_sizes, strict=True)
    by_block = {block: list(group) for block, group in groupby(placed, lambda it: it[0][:3])}
    assert list(by_block) == [(SYSTEM, at, 0) for at in range(4)] + [(MESSAGES, 0, at) for at in range(4)]
    for text, group in zip(texts * 2, by_block.values(), strict=True):
        ends = [place.byte + size for place, size in group]
        assert [place.byte for place, _ in group] == [0, *ends[:-1]]
        assert ends[-1] == len(text.encode()) + 1
        assert len(group) == 1 or min(size for _, size in group) >= 32
        for place, _ in group:
            text.encode()[place.byte :].decode()
    assert 15 <= len(by_block[SYSTEM, 1, 0]) <= 50
    assert from_text(to_text(prints)) == prints


@pytest.mark.parametrize("shape", SHAPES)
def test_an_insertion_changes_only_the_pieces_near_it(shape):
    rng = random.Random(shape)
    for _ in range(10):
        text = SHAPES[shape](rng)
        at = rng.randrange(len(text))
        before, after = ask(text), ask(f"{text[:at]} {words(rng, 8)} {text[at:]}")
        byte = len(text[:at].encode())
        changed = [
            unpack_place(place).byte
            for name, place in zip(before.piece_hashes, before.piece_places, strict=True)
            if name not in after.piece_hashes
        ]
        assert changed
        assert all(abs(start - byte) < 2000 for start in changed)


@pytest.mark.parametrize("seed", SEEDS)
def test_a_line_at_the_top_or_notes_at_the_bottom_cost_only_themselves(seed):
    rng = random.Random(seed)
    policy = SHAPES["paragraphs"](rng)
    one, other = (f"You are helping a customer named {words(rng, 2)}.\n" for _ in range(2))
    assert bytes_not_in(ask(one + policy), ask(other + policy)) == len(one)
    one, other = ("\n".join(words(rng, 12) for _ in range(3)) for _ in range(2))
    assert bytes_not_in(ask(f"{policy}\n{one}"), ask(f"{policy}\n{other}")) == len(one) + 1


def test_a_masked_value_changes_a_size_and_no_hash():
    policy = SHAPES["paragraphs"](random.Random(1))
    short, long = (ask(f"Order {number}. {policy}") for number in (7, 7000))
    assert short.piece_hashes == long.piece_hashes
    assert long.piece_sizes == [short.piece_sizes[0] + 3, *short.piece_sizes[1:]]


def test_a_passage_that_makes_a_number_frequent_changes_only_its_own_piece():
    rng = random.Random(1)
    policy = "\n\n".join(f"1. {words(rng, 200)}" for _ in range(8))
    passage = f"\n1. {words(rng, 10)}"
    assert bytes_not_in(ask(policy + passage), ask(policy + "\n" + words(rng, 10))) == len(passage)


def test_a_first_message_has_pieces_on_every_turn_if_it_is_long():
    document = SHAPES["one line"](random.Random(1))
    assert pieces(ask(None, document)) == pieces(ask(None, document, *[document] * 8)) != []
    assert pieces(ask(None, "Why?", "Because.", document)) == []


def test_a_first_message_is_placed_after_the_system_messages_of_its_own_request():
    first = {"role": "user", "content": SHAPES["one line"](random.Random(1))}
    for count in (0, 2):
        messages = [{"role": "system", "content": "Be kind."}] * count + [first]
        places = fingerprint({"messages": messages}, "openai.chat").piece_places
        assert unpack_place(places[-1]).item == count


@pytest.mark.parametrize("text", ["a" * 100_000, "0" * 100_000, "\n" * 100_000, "so on\n" * 20_000])
def test_text_that_repeats_has_few_pieces(text):
    sizes = ask(text).piece_sizes
    assert len(sizes) <= 56
    assert sum(sizes) == len(text) + 1


def test_a_long_list_of_digits_is_divided_evenly():
    text = ",".join(random.Random(1).choices("0123456789", k=100_000))
    sizes = ask(text).piece_sizes
    assert sum(sizes) == len(text) + 1
    assert max(sizes) < len(text) / 10


def test_of_very_many_blocks_the_first_and_the_largest_have_pieces():
    blocks = [{"text": "Be kind. " * (20 if at == 400 else 2)} for at in range(500)]
    items = [unpack_place(place).item for place in ask(blocks).piece_places]
    assert len(items) == 56
    assert {*range(8), 400} <= set(items)


def test_another_key_gives_the_same_sizes_and_other_hashes():
    body = {"system": SHAPES["paragraphs"](random.Random(1)), "messages": [], "tools": [{"name": "find"}]}
    one, other = fingerprint(body, key="one"), fingerprint(body, key="other")
    assert one.piece_sizes == other.piece_sizes
    assert {*one.piece_hashes, *one.tool_hashes}.isdisjoint({*other.piece_hashes, *other.tool_hashes})


def test_each_tool_is_a_piece_and_many_tools_are_sampled_by_hash():
    tools = [
        {"name": name, "input_schema": {"a": "b", "c": "d"}} for name in words(random.Random(1), 100).split()
    ]

    def sent(tools):
        return fingerprint({"tools": tools, "messages": []})

    alone = [sent([tool]).tool_hashes[0] for tool in tools]
    few, many = sent(tools[:3]), sent(tools)
    assert (few.tool_count, few.tool_hashes) == (3, alone[:3])
    assert few.tool_sizes == [len(json.dumps(tool, separators=",:")) for tool in tools[:3]]
    assert (many.tool_count, sorted(many.tool_hashes)) == (100, sorted(alone)[:40])
    assert sent([tools[0] | {"input_schema": {"c": "d", "a": "b"}}]).tool_hashes == alone[:1]
