"""Which few positions of a prompt get a hash. Requests of different lengths must choose the same ones."""

from functools import lru_cache

LONG_TEXT = 2048
_FULL_LADDER = 26


@lru_cache(maxsize=1024)
def ladder(count: int) -> tuple[int, ...]:
    """Block numbers, from 1: dense at both ends, and multiples of ever larger powers of two between."""
    rungs = []
    number = 1
    while number <= count:
        step = _power_of_two(min(number, count - number) // 2)
        if number % step == 0:
            rungs.append(number)
        # Only the far half's steps shrink, and by half at a time.
        step = max(step // 2, 1)
        number += step - number % step
    if len(rungs) > _FULL_LADDER:
        # Long requests part near their ends, so the near half can do with powers of two.
        rungs = [rung for rung in rungs if rung > count // 2 or rung.bit_count() == 1]
    return tuple(rungs)


def tool_ends(count: int) -> set[int]:
    if count <= 6:
        return set(range(1, count + 1))
    top = _power_of_two(count - 1)
    return {top // 4, top // 2, top, count}


def cuts(text: bytes) -> list[int]:
    """Offsets inside a long text. Its last breaks are where a document usually gives way to a question."""
    length = len(text)
    top = _power_of_two(length - 1)
    offsets = {top >> shift for shift in range(4)} | {LONG_TEXT // 2, top * 3 // 4, top * 3 // 2}
    offsets |= {(length // step - 1) * step for step in (top // 8, top // 16, top // 64)}
    offsets |= {(length // step - 2) * step for step in (top // 8, top // 16)}
    content_end = len(text.rstrip())
    offsets |= {text.rfind(b"\n\n", 0, content_end), text.rfind(b"\n", 0, content_end)}
    chosen = sorted(offset for offset in offsets if LONG_TEXT // 2 <= offset < length)
    return [now for before, now in zip([0, *chosen], chosen, strict=False) if now - before > 1]


def _power_of_two(limit: int) -> int:
    """The largest one that is not above the limit, and at least 1."""
    return 1 << max(limit.bit_length() - 1, 0)
