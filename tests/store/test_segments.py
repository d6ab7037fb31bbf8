"""The store under bad values, damage, missing rights and the passing of time."""

import json
import os
import random
import resource
import shutil
import signal
import subprocess
import sys
from contextlib import closing
from pathlib import Path
from tempfile import TemporaryDirectory

import pytest
from msgspec.structs import asdict

from otel_cache.call import Call
from otel_cache.errors import OtelCacheError
from otel_cache.store import open_store
from otel_cache.store.local import compaction
from tests.support.stored import DAY, NOON, SECOND, fetch, fingerprint, span, stored


def segments(db, folder="*"):
    return sorted(db.glob(f"{folder}/*.parquet"))


def fill(db, *names, compact=False):
    for name in names:
        open_store(db).write([span(name)])
    open_store(db).compact(force=compact)


def test_every_field_comes_back(tmp_path):
    call = span(
        "a", sample_rate=0.25, streamed=False, route="naïve 路", fingerprint=fingerprint([2**48 - 1, 0])
    )
    expected = asdict(call) | asdict(call.fingerprint)
    del expected["fingerprint"]
    open_store(tmp_path).write([call])
    for _ in ("in the inbox", "compacted"):
        [row] = fetch(tmp_path, "FROM stored_calls")
        assert 0 <= row.pop("call_key") < 2**63
        assert row == expected
        open_store(tmp_path).compact(force=True)


def test_a_value_that_cannot_be_stored_costs_only_itself(tmp_path):
    open_store(tmp_path).write(
        [
            span("a", input_tokens=10**30, route="x\ud800", sample_rate=float("nan")),
            span("b", input_tokens=2**63 - 1, route=7, fingerprint=fingerprint([2**70, 5])),
            span("c", input_tokens=12.0, route="fine", sample_rate=1),
        ]
    )
    assert stored(tmp_path, "input_tokens, route, sample_rate, point_stable") == [
        (None, "x\\ud800", None, None),
        (None, None, None, [0, 5]),
        (12, "fine", 1.0, None),
    ]


def test_calls_without_ids_are_told_apart_by_content(tmp_path):
    open_store(tmp_path).write([Call(start_us=1), Call(start_us=2), Call(start_us=2)])
    assert sorted(stored(tmp_path, "start_us")) == [1, 2]


def test_the_writer_never_imports_duckdb(tmp_path):
    program = (
        "import sys; from otel_cache.call import Call; from otel_cache.store import open_store;"
        "open_store(sys.argv[1]).write([Call()]); print({'duckdb', 'numpy', 'pyarrow'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", program, tmp_path], text=True) == "set()\n"


def test_a_missing_or_empty_store_is_explained_and_not_created(tmp_path):
    with pytest.raises(OtelCacheError, match="no store at"):
        open_store(tmp_path / "absent").open_engine()
    with pytest.raises(OtelCacheError, match="is empty"):
        open_store(tmp_path).open_engine()
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize("name", ["it's [a] store?*", "service=other"])
def test_any_directory_name_works(tmp_path, name):
    fill(tmp_path / name, "a", compact=True)
    fill(tmp_path / name, "a", "b")
    assert stored(tmp_path / name, "span_id, service") == [("a", "support"), ("b", "support")]


def test_other_files_in_the_directory_are_left_alone(tmp_path):
    theirs = [tmp_path / folder / "mine.parquet" for folder in ("data", "inbox", "tmp")]
    for path in theirs:
        path.parent.mkdir()
        path.write_text("mine")
        os.utime(path, (0, 0))
    fill(tmp_path, "a", compact=True)
    assert open_store(tmp_path).prune(NOON + DAY) == 1
    assert segments(tmp_path) == theirs


def test_a_newer_format_is_refused(tmp_path):
    (tmp_path / "manifest.json").write_text(json.dumps({"format_version": 3, "live": "anything"}))
    for use in (lambda: stored(tmp_path), lambda: fill(tmp_path, "a")):
        with pytest.raises(OtelCacheError, match=r"has format 3.*Upgrade"):
            use()
    assert segments(tmp_path) == []


def test_a_lost_manifest_loses_nothing(tmp_path):
    fill(tmp_path, "a", compact=True)
    fill(tmp_path, "b")
    (tmp_path / "manifest.json").unlink()
    with pytest.raises(OtelCacheError, match="move the files of data/ into inbox/"):
        open_store(tmp_path).compact(force=True)
    for path in segments(tmp_path, "data"):
        path.rename(tmp_path / "inbox" / path.name)
    assert stored(tmp_path) == ["a", "b"]


@pytest.mark.parametrize("folder", ["inbox", "data"])
@pytest.mark.parametrize("finder", ["report", "compaction"])
def test_a_corrupt_segment_is_set_aside(tmp_path, caplog, folder, finder):
    fill(tmp_path, "a", compact=folder == "data")
    [victim] = segments(tmp_path, folder)
    fill(tmp_path, "b")
    victim.write_bytes(victim.read_bytes()[:-100])
    open_store(tmp_path).compact(force=finder == "compaction")
    caplog.clear()
    assert stored(tmp_path) == ["b"]
    [message] = caplog.messages
    assert str(victim.with_suffix(".damaged")) in message
    open_store(tmp_path).compact(force=True)
    victim.with_suffix(".damaged").unlink()
    caplog.clear()
    assert stored(tmp_path) == ["b"]
    assert finder == "report" or caplog.messages == []


def test_a_session_outlives_its_segments(tmp_path):
    fill(tmp_path, "a", "b")
    with closing(open_store(tmp_path).open_engine()) as engine:
        engine.set_parameters({"wanted": "it's"})
        engine.define(
            "total", "SELECT count(*) AS n, getvariable('wanted') AS v FROM stored_calls", materialize=False
        )
        fill(tmp_path, "c", compact=True)
        assert engine.fetch("FROM total") == [{"n": 2, "v": "it's"}]
        for path in segments(tmp_path, "inbox"):
            path.unlink()
        assert engine.fetch("FROM total") == [{"n": 3, "v": "it's"}]
        shutil.rmtree(tmp_path)
        with pytest.raises(OtelCacheError, match="was deleted"):
            engine.fetch("FROM total")


def test_a_writer_starts_a_deleted_store_again(tmp_path):
    writer = open_store(tmp_path / "db")
    writer.write([span("a")])
    shutil.rmtree(tmp_path / "db")
    writer.write([span("b")])
    assert stored(tmp_path / "db") == ["b"]


def test_a_full_disk_gives_one_error_and_loses_nothing(tmp_path):
    fill(tmp_path, "a", "b")
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    handler = signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
    resource.setrlimit(resource.RLIMIT_FSIZE, (1000, limits[1]))
    try:
        with pytest.raises(OtelCacheError, match="Cannot write to the store"):
            fill(tmp_path, "c")
        with pytest.raises(OtelCacheError, match="Cannot compact the store"):
            open_store(tmp_path).compact(force=True)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
        signal.signal(signal.SIGXFSZ, handler)
    assert list((tmp_path / "tmp").iterdir()) == []
    assert stored(tmp_path) == ["a", "b"]


def test_a_read_only_store_answers():
    user = os.geteuid()
    with TemporaryDirectory() as name:
        db = Path(name)
        fill(db, "a", compact=True)
        for number in range(60):
            open_store(db).write([span(number)])
        for path in [db, *db.rglob("*")]:
            path.chmod(0o555)
        # Permissions do not bind root, which therefore becomes "nobody" for a moment.
        os.seteuid(user or 65534)
        try:
            assert len(stored(db)) == 61
            with pytest.raises(OtelCacheError, match="Permission denied"):
                fill(db, "b")
        finally:
            os.seteuid(user)


def test_a_report_compacts_many_small_segments_in_rounds(tmp_path, monkeypatch):
    monkeypatch.setattr(compaction, "ROUND_SEGMENTS", 50)
    for number in range(120):
        open_store(tmp_path).write([span(number % 100)])
    assert len(stored(tmp_path)) == 100
    open_store(tmp_path).compact(force=True)
    assert [path.parent.name for path in segments(tmp_path)] == ["data"]


def test_importing_again_rewrites_no_full_segment(tmp_path, monkeypatch):
    monkeypatch.setattr(compaction, "FULL_ROWS", 2)
    fill(tmp_path, "a", "b", compact=True)
    before = segments(tmp_path)
    fill(tmp_path, "a", "b", compact=True)
    assert segments(tmp_path) == before


def test_long_fingerprints_fill_a_segment_with_fewer_rows(tmp_path, monkeypatch):
    """A sort of one day of an agent's calls used to run out of memory."""
    monkeypatch.setattr(compaction, "FULL_NUMBERS", 10_000)
    # Sixteen lists of a hundred numbers, so six calls fill a segment.
    calls = [span(f"{second:03}", second, fingerprint=fingerprint(range(100))) for second in range(60)]
    open_store(tmp_path).write(calls)
    open_store(tmp_path).compact(force=True)
    *full, _ = segments(tmp_path)
    assert len(full) >= 3
    assert all(6 <= fetch(tmp_path, f"SELECT count(*) AS n FROM '{path}'")[0]["n"] <= 12 for path in full)
    open_store(tmp_path).write([span("later", 100)])
    open_store(tmp_path).compact(force=True)
    assert set(full) < set(segments(tmp_path))
    assert stored(tmp_path) == [*(call.span_id for call in calls), "later"]


def test_prune_removes_whole_calls_whatever_the_clocks_say(tmp_path, monkeypatch):
    monkeypatch.setattr(compaction, "FULL_ROWS", 2)
    days = [span(f"day{day}", day * DAY / SECOND) for day in range(-3, 3)]
    skewed = [span("1969", start_us=-5), span("2200", start_us=7_258_118_400 * SECOND)]
    straddling = [
        span("old", -1, response_id="r"),
        span("its copy", 1, response_id="r", source="x", distance=50),
    ]
    open_store(tmp_path).write(days + skewed + straddling)
    assert open_store(tmp_path).prune(NOON) == 5
    assert stored(tmp_path) == ["2200", "day0", "day1", "day2"]
    assert open_store(tmp_path).prune(NOON) == 0
    assert fetch(tmp_path, f"SELECT count(*) AS n FROM '{tmp_path}/*/*.parquet'") == [{"n": 4}]


def test_a_compacted_call_takes_under_200_bytes(tmp_path):
    chance = random.Random(0)
    calls = []
    for conversation in range(500):
        hashes, tokens = [11, 12, 13], 3000
        for turn in range(8):
            hashes = hashes[:7] + hashes[7:][-4:] + [chance.getrandbits(48) for _ in range(3)]
            tokens += chance.randrange(900)
            prints = fingerprint(hashes, conversation_hash=hashes[3], turn_hash=chance.getrandbits(48))
            prints.point_bytes = [value % 50_000 for value in hashes]
            calls.append(
                span(
                    chance.randbytes(8).hex(),
                    conversation * 3 + turn * 20 + chance.random(),
                    trace_id=chance.randbytes(16).hex(),
                    parent_span_id=chance.randbytes(8).hex(),
                    response_id=f"msg_{chance.randbytes(18).hex()}",
                    duration_us=chance.randrange(9 * SECOND),
                    input_tokens=tokens,
                    cache_read_tokens=tokens - chance.randrange(900),
                    output_tokens=chance.randrange(900),
                    fingerprint=prints,
                )
            )
    open_store(tmp_path).write(calls)
    open_store(tmp_path).compact(force=True)
    assert sum(path.stat().st_size for path in tmp_path.rglob("*") if path.is_file()) < 200 * len(calls)
