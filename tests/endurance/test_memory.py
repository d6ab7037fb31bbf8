import subprocess
import sys
from pathlib import Path

import pytest


@pytest.mark.skipif(sys.platform != "linux", reason="the soak reads /proc")
@pytest.mark.parametrize(("way", "calls"), [("exporter", 3000), ("serve", 3000)])
def test_a_short_soak_stores_every_call_in_level_memory(way, calls):
    """Keeping the prompts would add 50 MB or more in the second half."""
    command = [sys.executable, "-m", "fuzz.soak", way, "--calls", str(calls), "--prompt-bytes", "50000"]
    done = subprocess.run(command, cwd=Path(__file__).parents[2], capture_output=True, text=True, timeout=120)
    assert done.returncode == 0, done.stdout + done.stderr
    assert f"stored {calls:,} of" in done.stdout
