"""The manual is run: its commands work, its output is real, and its links lead somewhere."""

import os
import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest
from typer.main import get_command
from typer.testing import CliRunner

from otel_cache.advice.edits import ACTIONS
from otel_cache.causes import CAUSES
from otel_cache.cli.main import build_app

ROOT = Path(__file__).parents[2]
MANUAL = sorted((ROOT / "docs").glob("*.md"))
PAGES = [*sorted(ROOT.glob("*.md")), ROOT / "examples/README.md", ROOT / "benchmarks/README.md", *MANUAL]
COMMANDS = get_command(build_app()).commands
every_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", (ROOT / page).read_text(), re.DOTALL | re.MULTILINE)


def words(text):
    """The date of the prices moves with genai-prices."""
    return re.sub(r"as of [\d-]+", "", text).split()


@pytest.fixture(scope="module")
def demo_store(cli, tmp_path_factory):
    db = tmp_path_factory.mktemp("demo")
    cli("demo", "--db", db)
    return db


@pytest.mark.parametrize(
    "block",
    blocks("README.md", "console") + blocks("docs/verdict.md", "console"),
    ids=lambda it: it.split("\n")[0],
)
def test_shown_output_is_what_the_demo_gives(block, cli, demo_store):
    command, _, shown = block.partition("\n")
    assert words(cli(*command.split()[2:], "--db", demo_store).stdout) == words(shown), "update the manual"


def test_the_worked_example_shows_the_real_rows(tmp_path):
    log = subprocess.check_output([sys.executable, ROOT / "examples" / "three_requests.py"])
    (tmp_path / "three.jsonl").write_bytes(log)

    def output(*arguments):
        return CliRunner().invoke(build_app(), [*arguments, "--db", str(tmp_path / "db")]).stdout

    output("import", str(tmp_path / "three.jsonl"))
    stages = [block.partition("\n") for block in blocks("docs/architecture.md", "console")]
    assert len(stages) >= 8
    for command, _, shown in stages:
        assert words(output(*shlex.split(command)[2:])) == words(shown)
    assert "stabilize_prefix + keep_warm" in output("verdict", "--service", "handbook")


def test_getting_started_finds_fixes_and_gates_the_fault(tmp_path):
    (tmp_path / "examples").symlink_to(ROOT / "examples")
    script = "".join(
        block for block in blocks("docs/getting-started.md", "sh") if not block.startswith("pip")
    )
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    environment = os.environ | {"PATH": path, "TMPDIR": str(tmp_path)}
    done = subprocess.run(
        ["bash", "-ec", script], cwd=tmp_path, env=environment, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stdout + done.stderr
    story = "caching loses money.*volatile_value at system.*agent_loop.py.*got better.*Promised.*Real.*PASS"
    assert re.search(story, done.stdout, re.DOTALL), done.stdout


def test_ci_runs_the_readmes_test_command():
    [command] = [block.strip() for block in blocks("README.md", "sh") if "pytest" in block]
    assert command in (ROOT / ".ci" / "run").read_text()


@every_page
def test_documented_commands_and_options_exist(page):
    lines = "".join(blocks(page, "(?:sh|console)")).splitlines() + re.findall(
        r"`(otel-cache [^`]+)`", page.read_text()
    )
    for name, rest in re.findall(
        r"(?:^|[ /])otel-cache ([a-z-]+)\b([^|&>\n]*)", "\n".join(lines), re.MULTILINE
    ):
        if not name.startswith("-"):
            known = {option for parameter in COMMANDS[name].params for option in parameter.opts}
            used = shlex.split(rest.partition(" -- ")[0].rstrip("\\"), comments=True)
            assert {word for word in used if re.fullmatch(r"--[a-z-]+", word)} <= known | {"--help"}


@every_page
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!https?:)([^)#]*)(?:#([^)]+))?\)", page.read_text()):
        linked = page.parent / target if target else page
        assert linked.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", linked.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", it.lower()).replace(" ", "-") for it in headings]


@pytest.mark.parametrize("name", COMMANDS)
def test_every_command_is_documented_and_has_an_example(name):
    assert f"otel-cache {name}" in COMMANDS[name].help.partition("Example:")[2]
    assert any(f"otel-cache {name}" in page.read_text() for page in [ROOT / "README.md", *MANUAL])


def test_every_page_cause_and_action_is_described():
    readme, causes = (ROOT / "README.md").read_text(), (ROOT / "docs" / "causes.md").read_text()
    assert [page.name for page in MANUAL if f"docs/{page.name}" not in readme] == []
    assert [name for name in (*CAUSES, *ACTIONS) if f"`{name}`" not in causes] == [], "add to docs/causes.md"
