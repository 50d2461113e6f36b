"""Time nestnet beside the installed peers, on the same data, folds, grid and cores.

R glmnet (with jsonlite) is found through NESTNET_RSCRIPT or PATH, and adelie, which needs
NumPy 1, through NESTNET_ADELIE_PYTHON. Install glmnet-rs beside nestnet.
"""

from __future__ import annotations

import argparse
import json
import statistics
import sys
from collections.abc import Callable
from dataclasses import asdict, dataclass
from functools import partial
from importlib import metadata
from pathlib import Path

import numpy as np

import measure
import peers
from optimality import Solutions, worst_violation
from workloads import UNTUNED, WORKLOADS, Problem, Spec, for_nestnet, generate, make_model

JOBS = {
    "nested": "10 outer folds, the other 9 as inner folds, and the final tuned model",
    "fit": "A fit tuned on 10 folds",
    "path": "One path on all rows",
}


@dataclass(frozen=True)
class Side:
    """One implementation's result on one workload."""

    name: str
    version: str
    seconds: float
    score: float | None
    violation: float


@dataclass(frozen=True)
class Comparison:
    """Every side's result on one workload, with the peers from fastest to slowest."""

    workload: str
    nestnet: Side
    peers: list[Side]

    @property
    def ratio(self) -> float | None:
        """The speed-up over the fastest peer."""
        return self.peers[0].seconds / self.nestnet.seconds if self.peers else None


def time_nestnet(job: str, spec: Spec, problem: Problem) -> Side:
    """Time nestnet from arrays in memory to its result."""
    import nestnet

    X, y, grid, folds = problem
    model, given = make_model(spec, lambdas=grid), for_nestnet(spec, y)
    calls: dict[str, Callable] = {
        "nested": lambda: nestnet.nested_cv(model, X, cv=folds, **given),
        "fit": lambda: make_model(spec, lambdas=grid, cv=folds).fit(X, **given),
        "path": lambda: model.path(X, **given),
    }
    path = calls["path"]()
    coef = np.asarray(path.coef).reshape(len(grid), -1, spec.columns)
    solutions = Solutions(np.reshape(path.intercept, (len(grid), -1)), coef)
    run = measure.median(partial(measure.clock, calls[job], scored=job == "nested"))
    return Side("nestnet", metadata.version("nestnet"), *run, _violation(spec, problem, solutions))


def time_peer(peer: str, job: str, spec: Spec, problem: Problem) -> Side:
    """Time a peer, with a process on each core unless there is only one path to fit."""
    with peers.start(peer, spec, problem, 1 if job == "path" else measure.CORES) as pool:
        solutions = pool.solutions()
        run = measure.median(getattr(pool, job))
    return Side(peer, pool.version, *run, _violation(spec, problem, solutions))


def compare(name: str, job: str, which_peers: str) -> Comparison:
    """Run one workload on nestnet and on the chosen peers."""
    workload = (WORKLOADS | UNTUNED)[name]
    problem = generate(workload.spec)
    ours = time_nestnet(job, workload.spec, problem)
    chosen = [] if which_peers == "none" else peers.installed(workload.peers)
    chosen = chosen[:1] if which_peers == "fastest" else chosen
    theirs = [time_peer(peer, job, workload.spec, problem) for peer in chosen]
    theirs.sort(key=lambda side: side.seconds)
    return Comparison(name, ours, theirs)


def report(job: str, comparisons: list[Comparison]) -> str:
    """Format the results as Markdown."""
    header = ["Workload", "nestnet", "Peers", "Ratio", "KKT: nestnet", "KKT: peers"]
    if job == "nested":
        header += ["Score: nestnet", "Score: peers"]
    caption = (
        f"{JOBS[job]}. The ratio is over the fastest peer. KKT is the worst violation on a "
        "full-data path, relative to the penalty."
    )
    parts = [caption, measure.table(header, [_row(comparison) for comparison in comparisons])]
    if ratios := _headline_ratios(comparisons):
        total = sum(workload.headline for workload in WORKLOADS.values())
        mean = statistics.geometric_mean(ratios)
        parts.append(f"Geometric mean over {len(ratios)} of {total} main workloads: {mean:.1f}x.")
    return "\n\n".join([*parts, _environment(comparisons)])


def _violation(spec: Spec, problem: Problem, path: Solutions) -> float:
    return worst_violation(spec.family, spec.l1_ratio, problem.X, problem.y, problem.grid, path)


def _headline_ratios(comparisons: list[Comparison]) -> list[float]:
    return [c.ratio for c in comparisons if c.ratio and (WORKLOADS | UNTUNED)[c.workload].headline]


def _environment(comparisons: list[Comparison]) -> str:
    return measure.environment({side.name: side.version for c in comparisons for side in c.peers})


def _row(comparison: Comparison) -> list[str]:
    ours, theirs = comparison.nestnet, comparison.peers
    ratio = comparison.ratio
    cells = [
        comparison.workload,
        measure.duration(ours.seconds),
        ", ".join(f"{side.name} {measure.duration(side.seconds)}" for side in theirs),
        f"{ratio:.1f}x" if ratio else "",
        f"{ours.violation:.1e}",
        ", ".join(f"{side.violation:.1e}" for side in theirs),
    ]
    if ours.score is not None:
        cells += [f"{ours.score:.4f}", ", ".join(f"{side.score:.4f}" for side in theirs)]
    return cells


def main() -> None:
    """Run the command line."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--job", choices=JOBS, default="nested")
    parser.add_argument("--peers", choices=["none", "fastest", "all"], default="all")
    parser.add_argument("--json", type=Path, metavar="FILE", help="also write the results here")
    parser.add_argument(
        "--untuned", action="store_true", help="run the shapes that nothing was tuned on"
    )
    options = measure.parse_names(parser, UNTUNED if "--untuned" in sys.argv else WORKLOADS)
    measure.require_release_build()

    comparisons = []
    for name in options.names:
        comparisons.append(compare(name, options.job, options.peers))
        print("  ".join(filter(None, _row(comparisons[-1])[:4])), file=sys.stderr)
    print(report(options.job, comparisons))
    if options.json:
        results = [asdict(comparison) | {"ratio": comparison.ratio} for comparison in comparisons]
        summary = {"job": options.job, "environment": _environment(comparisons), "results": results}
        options.json.write_text(json.dumps(summary, indent=2) + "\n")


if __name__ == "__main__":
    main()
