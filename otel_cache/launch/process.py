"""Runs a command as if nothing stood between it and its caller."""

import os
import signal
import subprocess
import sys
import time
from collections.abc import Mapping, Sequence
from contextlib import closing, suppress
from threading import Thread
from typing import IO, NoReturn

_RELAYED = ("HUP", "INT", "QUIT", "TERM", "USR1", "USR2", "ALRM", "ABRT", "WINCH")
# systemd signals the processes of a service one by one.
_SAME_SIGNAL_S = 0.1


class _GroupSignalProbe:
    """An idle process in our group. If a signal reached it too, the application already has its own copy.

    Passing on Ctrl-C would deliver it twice, and many servers skip their clean-up at the second.
    """

    def __init__(self) -> None:
        self._last_seen: dict[str, float] = {}
        self._input: IO[bytes] | None = None
        traps = "".join(f"trap 'echo SIG{name}; woken=1' {name}; " for name in _RELAYED)
        script = traps + 'while woken=; read line || [ "$woken" ]; do :; done'
        with suppress(OSError):
            pipe = subprocess.PIPE
            self._process = subprocess.Popen(
                ["/bin/sh", "-c", script], bufsize=0, stdin=pipe, stdout=pipe, stderr=subprocess.DEVNULL
            )
            self._input = self._process.stdin
            Thread(target=self._listen, args=[self._process.stdout], daemon=True).start()

    def _listen(self, lines: IO[bytes]) -> None:
        with lines:
            for line in lines:
                self._last_seen[line.decode().strip()] = time.monotonic()

    def for_us_alone(self, numbers: bytes) -> list[int]:
        """Of the signals that we have just received, those that did not reach the whole group."""
        # They may have waited in the pipe while the ones before them were judged.
        since = time.monotonic() - 2 * _SAME_SIGNAL_S
        if self._input is not None:
            with suppress(OSError, ValueError):
                # A shell can leave a trap pending until its `read` returns.
                self._input.write(b"\n")
            time.sleep(_SAME_SIGNAL_S)
        return [number for number in numbers if self._last_seen.get(signal.Signals(number).name, -1) < since]

    def close(self) -> None:
        if self._input is not None:
            self._input.close()
            self._process.kill()
            self._process.wait()


def run_process(command: Sequence[str], environment: Mapping[str, str]) -> int:
    """The exit code, negative for a signal. Signals stay caught afterwards, so that the calls get stored."""
    if sys.platform == "win32":
        # A console signals all of its processes.
        signal.signal(signal.SIGINT, lambda *_: None)
        return subprocess.call(command, env=environment, close_fds=False)
    caught = _catch_signals()
    child = subprocess.Popen(command, env=environment, close_fds=False)
    with closing(_GroupSignalProbe()) as probe:
        Thread(target=_relay, args=[caught, child, probe], daemon=True).start()
        # Any child, because the first process of a container inherits the orphans and must reap them.
        while (ended := os.wait())[0] != child.pid:
            pass
        child.returncode = os.waitstatus_to_exitcode(ended[1])
    return child.returncode


def _catch_signals() -> int:
    """A pipe of signal numbers. A Python handler would not run for a signal that another thread took."""
    caught, inlet = os.pipe()
    os.set_blocking(inlet, False)
    signal.set_wakeup_fd(inlet, warn_on_full_buffer=False)
    for name in _RELAYED:
        number = signal.Signals[f"SIG{name}"]
        # An ignored signal, as under nohup, stays ignored for the application.
        if signal.getsignal(number) is not signal.SIG_IGN:
            signal.signal(number, lambda *_: None)
    # Ignoring this one would discard the exit code.
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    return caught


def _relay(caught: int, child: subprocess.Popen[bytes], probe: _GroupSignalProbe) -> None:
    while numbers := os.read(caught, 4096):
        # The application may have ended, or become another user.
        with suppress(OSError):
            for number in probe.for_us_alone(numbers) if os.getpgid(child.pid) == os.getpgrp() else numbers:
                if child.returncode is None:
                    os.kill(child.pid, number)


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
