"""Mutates inside JSON. The JSON decoder is native code, so byte mutations alone seldom get past it."""

import json
import re

_ODD = [
    *(None, True, False, 0, -1, 1.5, 2**31, 2**63, 10**30, -(10**30), 1e308),
    *(
        "",
        " ",
        "x",
        "-1",
        "1e999",
        "NaN",
        "\u00b2",
        "\0",
        "\ud800",
        "x" * 300,
        "9" * 5000,
        "http://[",
        "{",
        "[[]]",
    ),
    *("0001-01-01T00:00:00+23:00", "9999-12-31T23:59:59-23:00"),
    *([], {}, [None], [[]], [{}], [1], ["x"], {"type": []}, {"type": "text"}, {"type": "ephemeral"}),
]
_DOCUMENT = re.compile(rb"\{.*\}")


def mutate_json(data, chance, words):
    """Changes one of the JSON objects in `data`. None if the one that it picks is not valid."""
    if not (documents := list(_DOCUMENT.finditer(data))):
        return None
    found = chance.choice(documents)
    try:
        changed = json.dumps(_mutate(json.loads(found[0]), chance, words))
    except (ValueError, RecursionError):
        return None
    return data[: found.start()] + changed.encode() + data[found.end() :]


def _places(value):
    if isinstance(value, dict | list):
        for key in value if isinstance(value, dict) else range(len(value)):
            yield value, key
            yield from _places(value[key])


def _mutate(document, chance, words):
    if not (places := list(_places(document))):
        return document
    owner, key = chance.choice(places)
    donor, donated = chance.choice(places)
    new = json.loads(json.dumps(chance.choice([chance.choice(_ODD), chance.choice(words), donor[donated]])))
    old, roll = owner[key], chance.random()
    if isinstance(old, str) and old.startswith(("{", "[")) and roll < 0.8:
        # Spans hold JSON inside their strings.
        owner[key] = json.dumps(_mutate(json.loads(old), chance, words))
    elif roll < 0.15:
        del owner[key]
    elif roll < 0.45 and isinstance(owner, dict):
        owner[chance.choice(words)] = new
    elif roll < 0.45:
        owner.insert(key, new)
    else:
        owner[key] = new
    return document
