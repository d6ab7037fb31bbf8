"""Runs a command whose stderr is a terminal."""

import os
import pty
import subprocess
from contextlib import suppress


def shown_on_terminal(command):
    """All that it wrote there, with the escapes."""
    terminal, inlet = pty.openpty()
    environment = os.environ | {"TERM": "xterm", "COLUMNS": "100"}
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=inlet, env=environment) as process:
        os.close(inlet)
        shown = b""
        # Linux ends a terminal with an error.
        with open(terminal, "rb", buffering=0) as screen, suppress(OSError):
            while chunk := screen.read(4096):
                shown += chunk
    assert process.returncode == 0, shown
    return shown.decode()
