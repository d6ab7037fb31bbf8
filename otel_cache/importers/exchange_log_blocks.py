"""Imports an exchange log in blocks of lines, on all cores when it is large."""

import gc
import multiprocessing
import os
import signal
import sys
import threading
from collections import deque
from collections.abc import Iterable, Iterator
from concurrent.futures import Future
from concurrent.futures.process import BrokenProcessPool, ProcessPoolExecutor
from dataclasses import dataclass, field
from itertools import chain, islice
from pathlib import Path

from xxhash import xxh3_64_intdigest

from otel_cache.errors import OtelCacheError
from otel_cache.hash_key import HashKey
from otel_cache.importers.exchange_log import read_line
from otel_cache.importers.file_ids import Repeats
from otel_cache.importers.file_summary import OnProgress, Summary
from otel_cache.importers.files import BOM, TOO_LONG, DamagedError, open_content
from otel_cache.store.location import Db
from otel_cache.store.writer import open_writer

# Each block becomes one segment of the store.
BLOCK_BYTES = 16 << 20
BLOCK_LINES = 10_000
# One process inflates, and cannot keep more workers than this busy.
_COMPRESSED_WORKERS = 4


@dataclass(frozen=True)
class Job:
    path: Path
    db: Db
    key: HashKey
    service: str | None


@dataclass
class _Block:
    first_line: int
    offset: int
    count: int = 0
    size: int = 0
    # Only from a compressed file. A worker reads a plain one for itself, which is cheaper than a pipe.
    lines: list[bytes] = field(default_factory=list)
    # By line number, how many identical lines came before.
    repeats: dict[int, int] = field(default_factory=dict)
    position: int = 0


def import_exchange_log(job: Job, on_progress: OnProgress) -> Summary:
    summary = Summary()
    blocks = _blocks(job.path, summary)
    first = list(islice(blocks, 2))
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    if len(first) < 2:
        cores = 1
    elif first[0].lines:
        cores = min(cores, _COMPRESSED_WORKERS)
    else:
        cores = min(cores, 2 + job.path.stat().st_size // first[0].size)
    # Popping lets go of each of the first blocks once it is done.
    ahead = (first.pop(0) for _ in range(len(first)))
    for position, part in _run(job, chain(ahead, blocks), cores):
        summary.add(part)
        on_progress(position)
    return summary


def _content(line: bytes) -> bytes:
    return line.strip().removeprefix(BOM)


def _blocks(path: Path, summary: Summary) -> Iterator[_Block]:
    repeats = Repeats()
    block = _Block(first_line=1, offset=0)
    try:
        with open_content(path) as content:
            for number, line in enumerate(content.lines(), 1):
                if line is None:
                    summary.report(number, TOO_LONG)
                else:
                    block.count += 1
                    block.size += len(line)
                    if content.compressed:
                        block.lines.append(line)
                    if earlier := repeats.earlier(xxh3_64_intdigest(_content(line))):
                        block.repeats[number] = earlier
                if line is None or block.size >= BLOCK_BYTES or block.count >= BLOCK_LINES:
                    block.position = content.position()
                    if block.count:
                        yield block
                    block = _Block(first_line=number + 1, offset=block.position)
    except DamagedError as error:
        summary.damage = f"from line {block.first_line + block.count}, {error}"
    if block.count:
        block.position = path.stat().st_size
        yield block


def _run(job: Job, blocks: Iterable[_Block], cores: int) -> Iterator[tuple[int, Summary]]:
    if cores == 1:
        yield from (_import_block(job, block) for block in blocks)
        return
    # A fork saves each worker its imports, but is safe only without threads. DuckDB has some of its own.
    can_fork = sys.platform == "linux" and threading.active_count() == 1 and "duckdb" not in sys.modules
    context = multiprocessing.get_context("fork" if can_fork else "spawn")
    running: deque[Future[tuple[int, Summary]]] = deque()
    try:
        with ProcessPoolExecutor(cores, context, initializer=_start_worker) as pool:
            for block in blocks:
                running.append(pool.submit(_import_block, job, block))
                if len(running) > cores + 1:
                    yield running.popleft().result()
            yield from (future.result() for future in running)
    except BrokenProcessPool:
        raise OtelCacheError(
            f"A worker died while importing {job.path}, perhaps for lack of memory. "
            "Importing the file again is safe, and adds only what is missing."
        ) from None


def _start_worker() -> None:
    """Ctrl-C is the parent's to handle, and a worker must not outlive a parent that was killed."""

    def exit_with(parent: multiprocessing.process.BaseProcess) -> None:
        parent.join()
        os._exit(1)

    # A block's calls all live until it is written, so frequent collections find nothing.
    gc.set_threshold(100_000)
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=exit_with, args=[multiprocessing.parent_process()], daemon=True).start()


def _lines(path: Path, block: _Block) -> Iterator[bytes]:
    if block.lines:
        yield from block.lines
        return
    with open_content(path) as content:
        content.stream.seek(block.offset)
        yield from islice(content.stream, block.count)


def _import_block(job: Job, block: _Block) -> tuple[int, Summary]:
    summary = Summary()
    calls = []
    for number, raw in enumerate(_lines(job.path, block), block.first_line):
        if not (line := _content(raw)):
            continue
        try:
            call = read_line(line, job.key, job.service, block.repeats.get(number, 0))
        except ValueError as error:
            summary.report(number, str(error))
            continue
        if call is None or (call.operation == "poll" and call.input_tokens is None):
            summary.not_inference += 1
        else:
            summary.count(call)
            calls.append(call)
    open_writer(job.db).write(calls)
    return block.position, summary
