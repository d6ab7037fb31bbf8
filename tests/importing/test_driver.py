"""Any module that follows the protocol is guessed, counted and stored by the one driver."""

import gzip
import json
import re
import shutil
import sys
from functools import partial
from pathlib import Path
from types import ModuleType

import pytest

from otel_cache.call import Call
from otel_cache.errors import OtelCacheError
from otel_cache.importers import KINDS, kinds
from otel_cache.importers.exchange_log import ExchangeReader
from otel_cache.importers.protocol import Checkpoint, Note, NotInference, Part, Problem
from otel_cache.importers.source import Source
from otel_cache.store import open_store
from otel_cache.wire.compression import zstd_module

MANUAL = (Path(__file__).parents[2] / "docs" / "importing.md").read_text()
CONTRIBUTING = (Path(__file__).parents[2] / "CONTRIBUTING.md").read_text()
RELEASED = Path(__file__).parent / "released"
TURN = {
    "time": 5,
    "url": "https://api.openai.com/v1/chat/completions",
    "request": {"model": "gpt-5", "messages": [{"role": "user", "content": "SECRET"}]},
    "response": {"usage": {"prompt_tokens": 8, "completion_tokens": 1}},
}
DOCUMENT = json.dumps({"acme_turns": [TURN] * 50}, indent=1).encode()


@pytest.fixture
def importer(monkeypatch):
    """An empty module, listed first."""
    module = ModuleType("otel_cache.importers.acme_log")
    monkeypatch.setitem(sys.modules, module.__name__, module)
    monkeypatch.setattr(kinds, "KINDS", ("acme-log", *KINDS))
    return module


@pytest.fixture
def document_importer(importer):
    """Follows the manual's advice for one JSON document of records with both bodies."""

    def read(source, options):
        reader = ExchangeReader(options)
        for record in source.read_json()["acme_turns"]:
            try:
                yield reader.read(record)
            except ValueError as error:
                yield Problem(str(error))

    importer.claims = lambda source: source.is_json_document and b'"acme_turns"' in source.head
    importer.read = read


def call(number):
    return Call(trace_id=f"{number:032x}", span_id=f"{number:016x}", start_us=number, input_tokens=number)


@pytest.mark.parametrize("kind", KINDS)
def test_each_kind_is_an_importer_and_is_documented(kind):
    module = kinds.importer_of(kind)
    for function in ("claims", "read"):
        if not callable(getattr(module, function, None)):
            pytest.fail(f"Define `{function}` in {module.__name__}, as protocol.Importer describes it.")
    if f"| `{kind}` |" not in MANUAL:
        pytest.fail(
            f"Add the row | `{kind}` | its source | what it gives | to the first table of docs/importing.md."
        )


def test_the_documented_example_works(store, importer):
    exec(re.search(r"```python\n(.*?)```", CONTRIBUTING, re.DOTALL)[1], vars(importer))
    line = json.dumps({"at": 5, "model": "m", "acme_tokens": 1000, "acme_cached": 900}) + "\n"
    for _ in range(2):
        assert [problem.line for problem in store.load(line + "[]\n" + line).problems] == [2]
    assert (
        store.select("service, start_us, input_tokens, cache_read_tokens")
        == [("acme", 5 * 10**6, 1000, 900)] * 2
    )


@pytest.mark.parametrize("indent", [None, 2])
def test_a_documents_exchanges_are_kept_for_each_service_and_repeat(store, document_importer, indent):
    turns = [TURN, TURN, TURN | {"url": "https://api.openai.com/v1/embeddings"}, TURN | {"time": "soon"}]
    for service in ("a", "b", "a"):
        summary = store.load(json.dumps({"acme_turns": turns}, indent=indent) + "\n", service=service)
        assert (summary.calls, summary.not_inference, summary.bad) == (2, 1, 1)
    assert store.select("service, source") == [(service, "exchange_log") for service in "aabb"]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        pytest.param(gzip.compress(DOCUMENT)[:-20], "cut short or damaged", id="cut gzip"),
        pytest.param(gzip.compress(DOCUMENT)[:-8] + bytes(8), "CRC check failed", id="wrong checksum"),
        pytest.param(zstd_module().compress(DOCUMENT)[:-4], "cut short or damaged", id="cut zstd"),
        pytest.param(DOCUMENT[:-20], "not valid JSON: .* truncated", id="cut text"),
        pytest.param(
            DOCUMENT.replace(b"SECRET", b"SECRET\xff"), "not valid JSON: .*(?i:utf-8)", id="not UTF-8"
        ),
    ],
)
def test_a_damaged_document_is_refused_with_the_cause(store, document_importer, content, cause):
    with pytest.raises(OtelCacheError, match=cause) as refused:
        store.load(content, kind="acme-log")
    assert "SECRET" not in str(refused.value)


def test_several_lines_of_json_are_no_document(store):
    assert not Source(str(store.file('{"a": 1}\n{"a": 2}\n'))).is_json_document


def test_a_file_can_be_read_as_parts(store, importer):
    importer.claims = lambda source: True
    pieces = [[call(1), NotInference()], [Problem("torn", 7), call(2)], [Note("read as UTC")]]
    importer.read = lambda source, options: [call(3), *(Part(partial(list, piece)) for piece in pieces)]
    summary = store.load("acme", service="given")
    assert (summary.calls, summary.not_inference, summary.bad) == (3, 1, 1)
    assert (summary.problems, summary.notes) == ([Problem("torn", 7)], ["read as UTC"])
    assert store.select("service, input_tokens") == [("given", 1), ("given", 2), ("given", 3)]


def test_a_checkpoint_is_kept_with_the_calls_before_it(store, importer):
    def read(source, options):
        yield from (call(1), Checkpoint("acme", "first"), call(2))
        raise OtelCacheError("the source went away")

    importer.read = read
    with pytest.raises(OtelCacheError, match="went away"):
        store.load("any", kind="acme-log")
    assert (open_store(store.db).read_note("acme"), store.select("input_tokens")) == ("first", [(1,)])


def test_bad_lines_do_not_hide_that_a_file_is_cut_short(store):
    whole = gzip.compress(b"time,input_tokens\n1,10\n" + b"2,x\n" * 150)
    summary = store.load(whole[:-4])
    assert (summary.calls, summary.bad, len(summary.problems)) == (1, 151, 100)
    assert "cut short" in summary.problems[0].cause


def test_a_name_that_cannot_be_looked_up_is_an_error_with_its_cause(store):
    with pytest.raises(OtelCacheError, match=r"Cannot read .* too long"):
        store.load(store.folder / ("x" * 300))


def test_kind_overrides_the_guess(store, cli):
    row = {"time": 1, "url": "/chat", "request": "an id", "input_tokens": 7}
    path = store.file(json.dumps(row))
    assert "(exchange log): 0 calls" in cli("import", path, "--db", store.db).stdout
    assert "(usage table): 1 call" in cli("import", path, "--kind", "usage-table", "--db", store.db).stdout
    assert "otlp-file" in cli("import", path, "--kind", "other", "--db", store.db, expect=2).stderr


@pytest.mark.parametrize("kind", [None, *KINDS])
def test_no_message_repeats_an_address(store, cli, kind):
    options = ["--kind", kind] if kind else []
    done = cli("import", "clickhouse://me:SECRET@127.0.0.1/otel", *options, "--db", store.db, expect=1)
    assert "address" in done.stderr
    assert "SECRET" not in done.stdout + done.stderr


@pytest.mark.parametrize("path", sorted((RELEASED / "files").iterdir()), ids=lambda path: path.name)
def test_a_file_that_the_first_release_imported_adds_nothing(store, path):
    """The store beside the files is what 0.1.0 made of them, with the same options."""
    shutil.copytree(RELEASED / "store", store.db)
    before = store.select("call_key, start_us, input_tokens")
    assert store.load(path, service="given", model="claude-sonnet-5").calls >= 2
    assert store.select("call_key, start_us, input_tokens") == before


def test_a_folder_gives_its_known_files_and_counts_the_others(store):
    (store.folder / "logs/deep/.hidden").mkdir(parents=True)
    store.db = store.folder / "logs/store"
    header = "time,model,prompt_tokens,cached_tokens\n"
    store.file(header + "2027-01-02T09:00:01Z,gpt-5,10,0\n", "logs/a.csv")
    bad = store.file(header + "2027-01-02T09:00:02Z,gpt-5,20,0\nsoon,gpt-5,1,0\n", "logs/deep/b.csv")
    store.file(header + "2027-01-02T09:00:03Z,gpt-5,30,0\n", "logs/deep/.hidden/c.csv")
    store.file("Notes", "logs/notes.txt")
    store.file("", "logs/empty")
    for _ in range(2):
        summary = store.load(store.folder / "logs")
        assert summary.files == {"usage-table": 2, None: 2}
        assert [(problem.file, problem.line) for problem in summary.problems] == [(str(bad), 3)]
        assert store.select("input_tokens") == [(10,), (20,)]
    assert store.load(store.folder / "logs", kind="otlp-file").files == {None: 4}


def test_a_file_that_is_refused_in_a_folder_is_named_and_fails_the_import(store, cli):
    (store.folder / "logs").mkdir()
    table = "time,model,prompt_tokens\n2027-01-02T09:00:01Z,gpt-5,10\n"
    store.file(table, "logs/a.csv")
    refused = store.file(table.encode("utf-16"), "logs/b.csv")
    done = cli("import", store.folder / "logs", "--db", store.db, expect=1)
    assert f"{refused}: is UTF-16 text. Save it as UTF-8." in done.stderr
    assert done.stdout.endswith("(1 usage table file, 1 refused file): 1 call\n")
    assert store.select("input_tokens") == [(10,)]


UNKNOWN_FILES = {
    "cut.gz": (gzip.compress(b'{"text": "' + b"SECRET" * 99, compresslevel=0)[:200], True),
    "cut.jsonl": (json.dumps(TURN)[:130], True),
    "cut.json": (json.dumps([TURN, TURN])[:-9], True),
    "columns.csv": ("Title\ntime,sent,Cached Tokens\n5,5000,1024\n", True),
    "wrapped.json": (DOCUMENT, True),
    "escaped.jsonl": (json.dumps({"body": json.dumps(TURN["response"])}), True),
    "app.log": ("INFO SECRET prompt_tokens=8\n", True),
    "README.md": ('Rows look like `{"prompt_tokens": 8}`.', False),
    "settings.json": (json.dumps({"max_output_tokens": 8, "token": 5, "output": 1}, indent=1), False),
    "requests.json": (json.dumps({"item": [{"request": {"url": "/"}}]}, indent=1), False),
    "people.csv": ("name,token\nx,3\n", False),
}


@pytest.mark.parametrize("name", UNKNOWN_FILES)
def test_a_file_of_no_known_kind_is_passed_over_only_if_it_shows_no_calls(store, name):
    content, is_refused = UNKNOWN_FILES[name]
    store.file(content, name)
    summary = store.load(store.folder)
    assert (summary.refused, summary.files[None], summary.bad) == ((1, 0, 0) if is_refused else (0, 1, 0))
    assert "SECRET" not in repr(summary)


def test_a_folder_of_hidden_folders_is_not_called_empty(store, cli):
    (store.folder / "home/.claude").mkdir(parents=True)
    done = cli("import", store.folder / "home", "--db", store.db, expect=1)
    assert "(1 hidden folder or file skipped)" in done.stdout
    assert "Name a hidden folder" in done.stderr


def test_a_document_beyond_the_limit_is_refused(store, monkeypatch):
    source = Source(str(store.file('\ufeff{"a": ["\\ud800", 1]}')))
    assert source.read_json()["a"][1] == 1
    monkeypatch.setattr("otel_cache.importers.source.MAX_DOCUMENT_BYTES", 10)
    with pytest.raises(OtelCacheError, match="beyond the limit"):
        source.read_json()


def test_importing_again_says_how_many_calls_are_new(store, cli):
    def imported(*seconds):
        path = store.file("".join(json.dumps(TURN | {"time": it}) + "\n" for it in seconds))
        return cli("import", path, "--db", store.db)

    imported(1, 2)
    done = imported(1, 2, 3)
    assert done.stdout.endswith("(exchange log): 3 calls\n")
    assert "New in the store: 1 call. It holds 3 calls." in done.stderr
    assert "New in the store: 0 calls. It holds 3 calls." in imported(2, 3).stderr


def test_a_sum_that_has_grown_adds_the_difference(store, cli):
    table = "date,model,requests,prompt_tokens\n2027-01-02,gpt-5,{0},{0}000\n"
    store.load(table.format(10))
    done = cli("import", store.file(table.format(14)), "--db", store.db)
    assert "New in the store: 4 calls. It holds 14 calls." in done.stderr
