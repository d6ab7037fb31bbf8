"""The bar that long work shows on a terminal. A pipe gets nothing."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from otel_cache.render.output import console
from otel_cache.render.text import printable


@contextmanager
def progress(description: str, *, forks: bool = False) -> Iterator[Callable[[float], None]]:
    """Yields a function that takes the share done, from 0 to 1. The bar is gone when the work ends.

    Work that `forks` must have no thread beside it, so its bar moves only when it is given a share.
    """
    if not sys.stderr.isatty():
        yield lambda share: None
        return
    from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeElapsedColumn

    with Progress(
        TextColumn("{task.description}", markup=False),
        BarColumn(),
        TaskProgressColumn(),
        TimeElapsedColumn(),
        console=console(stderr=True),
        transient=True,
        redirect_stdout=False,
        auto_refresh=not forks,
    ) as bar:
        task = bar.add_task(printable(description), total=None)
        yield lambda share: bar.update(task, total=1, completed=share, refresh=forks)
