"""Runs a command as if nothing stood between it and its caller."""

import os
import signal
import subprocess
import sys
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import NoReturn

_RELAYED = ("HUP", "INT", "QUIT", "TERM", "USR1", "USR2")


class _Witness:
    """An idle process in our group. If a signal reached it too, the application already has its own copy.

    Passing on Ctrl-C would deliver it twice, and many servers skip their clean-up at the second.
    """

    def __init__(self) -> None:
        self._process: subprocess.Popen[bytes] | None = None
        self._start()

    def _start(self) -> None:
        self.close()
        with suppress(OSError):
            script = f"trap exit {' '.join(_RELAYED)}; read line"
            quiet = subprocess.DEVNULL
            self._process = subprocess.Popen(
                ["/bin/sh", "-c", script], stdin=subprocess.PIPE, stdout=quiet, stderr=quiet
            )

    def was_signalled(self) -> bool:
        if self._process is None:
            return False
        try:
            self._process.wait(0.1)
        except subprocess.TimeoutExpired:
            return False
        self._start()
        return True

    def close(self) -> None:
        process, self._process = self._process, None
        if process is not None:
            process.communicate()


def run_process(command: Sequence[str], environment: Mapping[str, str]) -> int:
    """The exit code, negative for a signal. Signals stay caught afterwards, so that the calls get stored."""
    witness = _Witness()
    child: subprocess.Popen[bytes] | None = None
    early: list[int] = []

    def relay(number: int, frame: object) -> None:
        if child is None:
            early.append(number)
        # A Windows console signals all of its processes.
        elif child.returncode is None and os.name == "posix":
            with suppress(ProcessLookupError):
                if not (witness.was_signalled() and os.getpgid(child.pid) == os.getpgrp()):
                    os.kill(child.pid, number)

    for name in _RELAYED:
        number = getattr(signal, f"SIG{name}", None)
        # An ignored signal, as under nohup, stays ignored for the application.
        if number and signal.getsignal(number) is not signal.SIG_IGN:
            signal.signal(number, relay)
    try:
        child = subprocess.Popen(command, env=environment, close_fds=False)
        for number in early:
            child.send_signal(number)
        return child.wait()
    finally:
        witness.close()


def exit_like(code: int) -> NoReturn:
    """Ends this process in the way that the application ended."""
    if code < 0:
        import resource

        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        with suppress(OSError):  # SIGKILL has no handler to reset.
            signal.signal(-code, signal.SIG_DFL)
        signal.raise_signal(-code)
        # The first process of a container survives that.
        code = 128 - code
    sys.exit(code)
