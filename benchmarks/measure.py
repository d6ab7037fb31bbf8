"""Runs a command and measures it, installs the peers, and keeps generated inputs between runs."""

import os
import shutil
import subprocess
import sys
from functools import cache, wraps
from pathlib import Path
from tempfile import NamedTemporaryFile
from typing import NamedTuple

from platformdirs import user_cache_path

ROOT = Path(__file__).parents[1]
CACHE = Path(os.environ.get("OTEL_CACHE_BENCHMARKS") or user_cache_path("otel-cache") / "benchmarks")
OTEL_CACHE = (sys.executable, "-m", "otel_cache")
PEERS = (
    "cacheeconomics==0.2.1",
    "kvleak==0.12.0",
    "opentelemetry-instrumentation-genai-anthropic==1.3b0",
    "opentelemetry-instrumentation-genai-openai==1.3b0",
    "opentelemetry-util-genai==1.3b0",
)
ENVIRONMENT = {
    **{name: value for name, value in os.environ.items() if not name.startswith(("OTEL_", "PYTHON"))},
    "OTEL_CACHE_HASH_KEY": "benchmark",
    "CACHEECONOMICS_HMAC_KEY": "b" * 32,
    "AWS_EC2_METADATA_DISABLED": "true",
}

# In /proc/PID/stat, after the name: utime, stime, cutime and cstime.
_CPU_FIELDS = slice(11, 15)
# A child inherits its parent's peak memory, so a small process starts the command.
_STARTER = """
import os, sys, time
began = time.perf_counter()
_, status, used = os.wait4(os.posix_spawn(sys.argv[2], sys.argv[2:], os.environ), 0)
with open(sys.argv[1], "w") as report:
    print(time.perf_counter() - began, used.ru_utime + used.ru_stime, used.ru_maxrss / 1024, file=report)
sys.exit(os.waitstatus_to_exitcode(status))
"""


class Cost(NamedTuple):
    seconds: float
    # Of the largest process.
    peak_mb: float
    cpu_s: float = 0
    output: str = ""


def run(*command: object, peers: bool = False) -> Cost:
    environment = ENVIRONMENT | ({"PYTHONPATH": str(_peers())} if peers else {})
    with NamedTemporaryFile("r") as report:
        starter = [sys.executable, "-S", "-c", _STARTER, report.name, *map(str, command)]
        done = subprocess.run(starter, env=environment, cwd=ROOT, capture_output=True, text=True)
        if done.returncode:
            raise RuntimeError(f"{' '.join(map(str, command))} failed:\n{done.stderr[-2000:]}")
        seconds, cpu_s, peak_mb = map(float, report.read().split())
    return Cost(seconds, peak_mb, cpu_s, done.stdout)


def best(rounds: int, *jobs) -> list[Cost]:
    """Each job's fastest run. The jobs take turns, so that a slow spell of the machine hits them all."""
    return [min(costs) for costs in zip(*([job() for job in jobs] for _ in range(rounds)), strict=True)]


def memory_mb(process: int | str, field: str) -> float:
    status = Path(f"/proc/{process}/status").read_text()
    return int(status.partition(f"{field}:")[2].split()[0]) / 1024


def cpu_seconds(process: int) -> float:
    """Of a running process, with the children that it has waited for."""
    fields = Path(f"/proc/{process}/stat").read_text().rpartition(")")[2].split()
    return sum(map(int, fields[_CPU_FIELDS])) / os.sysconf("SC_CLK_TCK")


def kept(build):
    """Turns `build(directory, *arguments)` into a function that returns the directory, built only once."""

    @cache
    @wraps(build)
    def directory(*arguments) -> Path:
        path = CACHE / "-".join([build.__name__.strip("_"), *map(str, arguments)])
        if not path.exists():
            print(f"Building {path}", file=sys.stderr)
            draft = path.with_name(f"{path.name}.draft")
            shutil.rmtree(draft, ignore_errors=True)
            draft.mkdir(parents=True)
            build(draft, *arguments)
            draft.rename(path)
        return path

    return directory


@kept
def _peers(directory: Path) -> None:
    """Without their dependencies, so that both sides run on the very same SDKs."""
    install = [sys.executable, "-m", "uv", "pip", "install", "--quiet", "--no-deps", "--compile-bytecode"]
    subprocess.run([*install, "--python", sys.executable, "--target", directory, *PEERS], check=True)
