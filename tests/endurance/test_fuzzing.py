"""What fuzzing has found, and a check that its harnesses still fit the code."""

import base64
import json

import pytest

from fuzz.targets import TARGETS
from fuzz.tool_seeds import FILES
from otel_cache.hash_key import HashKey
from otel_cache.importers import KINDS
from otel_cache.importers.driver import import_source
from otel_cache.importers.kinds import guess_kind
from otel_cache.importers.protocol import Options
from otel_cache.importers.source import Source
from tests.support.responses import aws_frame, read


@pytest.mark.parametrize("name", TARGETS)
def test_each_target_takes_its_seeds_whole_and_cut_short(name, tmp_path):
    target, make_seeds = TARGETS[name]
    seeds = make_seeds()
    assert seeds
    for seed in seeds[:14]:
        target(seed, tmp_path)
        target(seed[: len(seed) // 2], tmp_path)


def test_every_kind_of_file_has_a_target():
    assert set(KINDS) - TARGETS.keys() == {"clickhouse-traces"}


@pytest.mark.parametrize("kind", FILES)
def test_each_seed_of_a_tool_is_told_for_its_kind_and_holds_calls(kind, tmp_path):
    for number, seed in enumerate(FILES[kind]()):
        (path := tmp_path / str(number)).write_bytes(seed)
        source = Source(str(path))
        assert guess_kind(source) == kind, seed
        summary = import_source(source, kind, Options(db=tmp_path / "store", key=HashKey.from_text("a")))
        assert summary.calls + summary.uncounted_sums, seed


def test_an_aws_frame_with_an_unclosed_string_is_not_read_past_its_end():
    event = {"type": "message_start", "message": {"id": "msg_1", "usage": {"input_tokens": 7}}}
    text = base64.b64encode(json.dumps(event).encode()).decode()
    frame = aws_frame("chunk", {"bytes": text})
    url = "https://bedrock-runtime.us-east-1.amazonaws.com/model/claude/invoke-with-response-stream"
    assert read(url, frame).input_tokens == 7
    # The frame's length now ends inside the text, and the rest of the text follows it.
    assert read(url, (60).to_bytes(4) + frame[4:]).input_tokens is None
