"""Fuzzes one parser with atheris: python -m fuzz request --seconds 40

It goes on after a finding, and saves the first input for each place that fails. The exit code is then 1.
"""

import argparse
import random
import re
import subprocess
import sys
import tempfile
import traceback
from pathlib import Path

import atheris

import otel_cache

with atheris.instrument_imports(include=["otel_cache"]):
    from fuzz.mutation import mutate_json
    from fuzz.targets import TARGETS
    from otel_cache.importers.kinds import KINDS, importer_of

    # `import` loads them only on need, which would be too late for their coverage to guide the fuzzer.
    for kind in KINDS:
        importer_of(kind)

FINDINGS = Path("build/fuzz")


def field_names():
    """Every short string in the parsers' source, so that mutations reach the fields that seeds lack."""
    root, parsers = Path(otel_cache.__file__).parent, ("wire", "prompt", "spans", "importers")
    source = "".join(path.read_text() for part in parsers for path in (root / part).rglob("*.py"))
    return sorted({a or b for a, b in re.findall(r'"([\w.]{2,60})"|^    (\w+): ', source, re.MULTILINE)})


def fuzz(name, seconds, scratch):
    target, make_seeds = TARGETS[name]
    (corpus := scratch / "corpus").mkdir()
    for number, seed in enumerate(make_seeds()):
        (corpus / str(number)).write_bytes(seed)
    words, failed = field_names(), set()

    def test(data):
        try:
            target(data, scratch)
        # A panic in a Rust library is no Exception.
        except BaseException as error:
            frame = traceback.extract_tb(error.__traceback__)[-1]
            place = f"{name}-{type(error).__name__}-{Path(frame.filename).stem}-{frame.lineno}"
            if place not in failed:
                failed.add(place)
                (FINDINGS / place).write_bytes(data)
                (scratch / "failed").touch()
                print(f"FINDING {FINDINGS / place}\n{traceback.format_exc(-3)[-1500:]}", flush=True)

    def mutate(data, size, seed):
        chance = random.Random(seed)
        inside = chance.random() < 0.7 and mutate_json(data, chance, words)
        return (inside or atheris.Mutate(data, size))[:size]

    limits = [f"-max_total_time={seconds}", "-timeout=5", "-max_len=20000", "-verbosity=0"]
    report = ["-print_final_stats=1", f"-artifact_prefix={FINDINGS}/{name}-"]
    atheris.Setup([sys.argv[0], str(corpus), *limits, *report], test, custom_mutator=mutate)
    atheris.Fuzz()


def main():
    parser = argparse.ArgumentParser(prog="python -m fuzz", description=__doc__)
    parser.add_argument("target", choices=TARGETS)
    parser.add_argument("--seconds", type=int, default=40)
    parser.add_argument("--scratch", type=Path, help=argparse.SUPPRESS)
    options = parser.parse_args()
    FINDINGS.mkdir(parents=True, exist_ok=True)
    if options.scratch:
        fuzz(options.target, options.seconds, options.scratch)
    # libFuzzer ends its process without returning, so another one cleans up and gives the exit code.
    with tempfile.TemporaryDirectory() as scratch:
        code = subprocess.call([sys.executable, "-m", "fuzz", *sys.argv[1:], "--scratch", scratch])
        sys.exit(1 if code or Path(scratch, "failed").exists() else 0)


main()
