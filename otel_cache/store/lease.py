"""Lets a compaction see that nobody is reading, so that it can free replaced segments at once.

The lock is on the directory itself: it needs no write access, and it ends with its process. Where locks do
not work, a reader holds nothing and a compaction assumes that there are readers.
"""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path


@contextmanager
def reading(root: Path) -> Iterator[None]:
    with _locked(root, exclusive=False):
        yield


def has_readers(root: Path) -> bool:
    with _locked(root, exclusive=True) as locked:
        return not locked


@contextmanager
def _locked(root: Path, *, exclusive: bool) -> Iterator[bool]:
    if sys.platform == "win32":
        yield False
        return
    import fcntl

    descriptor = os.open(root, os.O_RDONLY)
    try:
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB if exclusive else fcntl.LOCK_SH)
            locked = True
        except OSError:
            locked = False
        yield locked
    finally:
        os.close(descriptor)
