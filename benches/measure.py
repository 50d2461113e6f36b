"""Take timings, the same way for every side, and say what they were taken on."""

from __future__ import annotations

import argparse
import os
import platform
import statistics
import time
from collections.abc import Callable, Collection, Mapping, Sequence
from importlib import metadata
from pathlib import Path
from typing import Any, NamedTuple

CORES = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
BUDGET_SECONDS = 3.0
MAX_REPEATS = 51


class Run(NamedTuple):
    """A job's time, and its nested score if it has one."""

    seconds: float
    score: float | None = None


def clock(job: Callable[[], Any], *, scored: bool = False) -> Run:
    """Time one call; with `scored`, keep the `score` of what it returns."""
    start = time.perf_counter()
    result = job()
    return Run(time.perf_counter() - start, float(result.score) if scored else None)


def median(job: Callable[[], Run]) -> Run:
    """Repeat a job until it has used the time budget, and take its median time."""
    runs = [job()]
    while len(runs) < MAX_REPEATS and sum(run.seconds for run in runs) < BUDGET_SECONDS:
        runs.append(job())
    return Run(statistics.median(run.seconds for run in runs), runs[0].score)


def in_turns(*jobs: Callable[[], Any]) -> list[float]:
    """Take each job's median seconds. They take turns, so that drift in speed spoils no ratio."""
    rounds = [[clock(job).seconds for job in jobs]]
    while len(rounds) < MAX_REPEATS and sum(map(sum, rounds)) < BUDGET_SECONDS * len(jobs):
        rounds.append([clock(job).seconds for job in jobs])
    return [statistics.median(times) for times in zip(*rounds, strict=True)]


def parse_names(parser: argparse.ArgumentParser, known: Collection[str]) -> argparse.Namespace:
    """Parse a command line whose positional `names` choose among `known`, by default all."""
    listing = ", ".join(known)
    parser.add_argument("names", nargs="*", default=list(known), help=f"default: {listing}")
    options = parser.parse_args()
    if unknown := [name for name in options.names if name not in known]:
        parser.error(f"unknown name {unknown[0]!r}; choose from {listing}")
    return options


def require_release_build() -> None:
    """Exit if nestnet was built without optimisation."""
    from nestnet import _core

    if _core.DEBUG_BUILD:
        raise SystemExit("nestnet is a debug build. Rebuild it with `maturin develop --release`.")


def environment(peer_versions: Mapping[str, str] | None = None) -> str:
    """Describe the hardware and the versions in one line."""
    versions = {"Python": platform.python_version()}
    versions |= {name: metadata.version(name) for name in ("nestnet", "numpy", "scikit-learn")}
    versions |= peer_versions or {}
    software = ", ".join(f"{name} {version}" for name, version in versions.items())
    return f"{_processor()}, {CORES} cores, {platform.system()} {platform.machine()}; {software}."


def duration(seconds: float) -> str:
    """Format a time to three figures."""
    return f"{seconds * 1e3:.3g} ms" if seconds < 0.9995 else f"{float(f'{seconds:.3g}'):,g} s"


def megabytes(size: int) -> str:
    """Format a number of bytes."""
    return f"{size / 1e6:,.0f} MB"


def table(header: Sequence[str], rows: Sequence[Sequence[str]]) -> str:
    """Format a Markdown table."""
    return "\n".join(f"| {' | '.join(row)} |" for row in [header, ["---"] * len(header), *rows])


def _processor() -> str:
    cpuinfo = Path("/proc/cpuinfo")
    for line in cpuinfo.read_text().splitlines() if cpuinfo.exists() else []:
        if line.startswith("model name"):
            return line.partition(":")[2].strip()
    return platform.processor()
