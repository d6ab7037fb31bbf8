"""Gaps in the terminal: percentiles, and a histogram with the TTLs marked."""

from collections.abc import Sequence
from math import ceil, inf

from otel_cache.render.numbers import duration, percent, tokens
from otel_cache.render.output import console, styled, table
from otel_cache.reports.gaps import Gaps
from otel_cache.reports.workload import FROM_A_SAMPLE

_BAR_WIDTH = 36


def print_gaps(services: Sequence[Gaps]) -> None:
    screen = console()
    rows = [
        (
            it.service,
            *map(duration, (it.p50_s, it.p75_s, it.p95_s)),
            *(percent(share, 0) for share in it.reusable_share.values()),
        )
        for it in services
    ]
    screen.print(table(["Service", ">p50", ">p75", ">p95", ">5 min", ">30 min", ">1 h", ">12 h"], rows))
    screen.print(styled("Right: the share of input that repeats a prefix sent within that time.", "dim"))
    if not all(it.hashed_calls for it in services):
        screen.print(styled("Gaps need prefix hashes, which `otel-cache run` records.", "dim"))
    if any(it.estimated for it in services):
        screen.print(styled(FROM_A_SAMPLE, "dim"))
    if len(services) == 1 and services[0].gaps:
        screen.print()
        screen.print(table([">Gap up to", ">Calls", " "], _histogram(services[0])))
    elif len(services) > 1:
        screen.print(styled("Add --service for a histogram.", "dim"))


def _histogram(gaps: Gaps) -> list[tuple[object, ...]]:
    most = max(bucket.calls for bucket in gaps.histogram)
    rows: list[tuple[object, ...]] = []
    for bucket in gaps.histogram:
        bar = "█" * ceil(bucket.calls * _BAR_WIDTH / most)
        rows.append((duration(bucket.up_to_s) if bucket.up_to_s else "longer", tokens(bucket.calls), bar))
        rows += [
            ("", "", styled(f" {duration(ttl_s)} TTL ends ".center(_BAR_WIDTH, "─"), "yellow"))
            for ttl_s in gaps.lifetimes_s
            if bucket.up_to_s and bucket.up_to_s <= ttl_s < _next_edge(gaps, bucket.up_to_s)
        ]
    return rows


def _next_edge(gaps: Gaps, edge: int) -> float:
    return min(bucket.up_to_s or inf for bucket in gaps.histogram if bucket.from_s >= edge)
