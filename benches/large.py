"""Time jobs that take a peer minutes, each side making its default call. Needs Linux's /proc.

Peers are found as in `run.py`, and glum through NESTNET_GLUM_PYTHON.
"""

from __future__ import annotations

import argparse
import json
import sys
from dataclasses import asdict, dataclass
from functools import partial
from pathlib import Path

import numpy as np

import measure
import memory
import peers
from nestnet import nested_cv
from optimality import Solutions, worst_violation
from workloads import LARGE, Problem, Spec, generate, make_model, resized

HEADER = [
    *("Job", "Shape", "nestnet", "Peer, scaled up", "Ratio"),
    *("Score: nestnet", "Score: peer", "Score: baseline", "KKT", "X", "Extra peak"),
]
CAPTION = (
    "10 outer folds, the other 9 as inner folds, and the final tuned model, each side on its "
    f"default grid. A peer is timed on {peers.SAMPLED_PATHS} inner paths side by side, and scaled "
    f"up to its loop of {peers.NESTED_PATHS}. Scores are losses on the first outer fold, for which "
    "a peer chooses λ on the inner folds of those paths. KKT is the worst violation of nestnet's "
    "final model, relative to the penalty. Extra peak is nestnet's memory beyond its input."
)


@dataclass(frozen=True)
class Ours:
    """nestnet's result on one job."""

    seconds: float
    score: float
    baseline: float
    violation: float
    extra_bytes: int


@dataclass(frozen=True)
class Theirs:
    """A peer's result on one job."""

    name: str
    version: str
    seconds: float
    score: float


@dataclass(frozen=True)
class Comparison:
    """The results of the sides that ran."""

    job: str
    shape: str
    x_bytes: int
    nestnet: Ours | None
    peer: Theirs | None

    @property
    def ratio(self) -> float | None:
        """The speed-up over the peer."""
        return self.peer.seconds / self.nestnet.seconds if self.peer and self.nestnet else None


def time_nestnet(spec: Spec, problem: Problem) -> Ours:
    """Run nestnet once, for its time, its memory and its result."""
    X, y, _, folds = problem
    job = partial(nested_cv, make_model(spec), X, y, cv=folds)
    seconds, extra, result = memory.cost(job, keep_result=True)
    model = result.model
    final = Solutions(
        np.reshape(model.intercept_, (1, -1)), model.coef_.reshape(1, spec.outputs, -1)
    )
    violation = worst_violation(spec.family, spec.l1_ratio, X, y, np.array([model.lambda_]), final)
    first = next(fold for fold in result.folds if folds[fold.test[0]] == 0)
    return Ours(seconds, first.score, first.baseline, violation, extra)


def time_peer(peer: str, spec: Spec, problem: Problem) -> Theirs:
    """Estimate a peer's time from a sample of its paths."""
    with peers.start(peer, spec, problem, peers.SAMPLED_PATHS) as pool:
        return Theirs(peer, pool.version, *pool.sampled_nested(default_grid=True))


def compare(name: str, only: str | None, shrink: float) -> Comparison:
    """Run one job on both sides, or on `only` one."""
    spec, peer = LARGE[name]
    spec = resized(spec, 1 / shrink, 1 / shrink)
    problem = generate(spec)
    ours = time_nestnet(spec, problem) if only != "peer" else None
    with_peer = only != "nestnet" and peers.installed([peer])
    theirs = time_peer(peer, spec, problem) if with_peer else None
    return Comparison(name, spec.shape, memory.size_in_bytes(problem.X), ours, theirs)


def _row(comparison: Comparison) -> list[str]:
    ours, theirs, ratio = comparison.nestnet, comparison.peer, comparison.ratio
    return [
        comparison.job,
        comparison.shape,
        measure.duration(ours.seconds) if ours else "",
        f"{theirs.name} {measure.duration(theirs.seconds)}" if theirs else "",
        f"{ratio:.1f}x" if ratio else "",
        f"{ours.score:.4f}" if ours else "",
        f"{theirs.score:.4f}" if theirs else "",
        f"{ours.baseline:.4f}" if ours else "",
        f"{ours.violation:.1e}" if ours else "",
        measure.megabytes(comparison.x_bytes),
        measure.megabytes(ours.extra_bytes) if ours else "",
    ]


def main() -> None:
    """Run the command line."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=["nestnet", "peer"], help="run one side alone")
    parser.add_argument("--shrink", type=float, default=1, help="divide every size, for a trial")
    parser.add_argument("--json", type=Path, metavar="FILE", help="also write the results here")
    options = measure.parse_names(parser, LARGE)
    measure.require_release_build()

    comparisons = []
    for name in options.names:
        comparisons.append(compare(name, options.only, options.shrink))
        print("  ".join(filter(None, _row(comparisons[-1])[:5])), file=sys.stderr)
    environment = measure.environment({c.peer.name: c.peer.version for c in comparisons if c.peer})
    print(CAPTION, measure.table(HEADER, list(map(_row, comparisons))), environment, sep="\n\n")
    if options.json:
        results = [asdict(comparison) | {"ratio": comparison.ratio} for comparison in comparisons]
        summary = {"method": CAPTION, "environment": environment, "results": results}
        options.json.write_text(json.dumps(summary, indent=2) + "\n")


if __name__ == "__main__":
    main()
