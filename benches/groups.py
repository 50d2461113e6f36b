"""Time group, multi-task and joint penalties, nested, on a grid of 100 λ over two decades.

Peers are found as in `run.py`, and skglm through NESTNET_SKGLM_PYTHON.
"""

from __future__ import annotations

import argparse
import sys
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from scipy import special

import measure
import peers
from nestnet import LassoCV, LogisticNetCV, MultiTaskNetCV, nested_cv
from optimality import center_and_scale
from workloads import N_LAMBDAS, STRENGTH, Problem, Spec, generate, response

#: Each job's peers, the quickest first. `signal` counts groups.
JOBS = {
    "pathways": (Spec(500, 10_000, signal=10, group_size=10), ("adelie", "skglm")),
    "logistic": (Spec(300, 5_000, "binomial", signal=10, group_size=10), ("adelie", "skglm")),
    "multi-task": (
        Spec(300, 5_000, classes=8, joint=True),
        ("adelie", "glmnet", "scikit-learn", "skglm"),
    ),
    "joint": (Spec(200, 5_000, "multinomial", signal=10, joint=True), ("adelie", "glmnet")),
}
HEADER = ["Job", "Shape", "nestnet", "Peer, scaled up", "Ratio", "Score: nestnet", "peer", "KKT"]
CAPTION = (
    "10 outer folds, the other 9 as inner folds, and the final tuned model. A peer is timed on "
    f"{peers.SAMPLED_PATHS} inner paths side by side, and scaled up to its loop of "
    f"{peers.NESTED_PATHS}. Scores are losses on the first outer fold, after each side has tuned "
    "on the same 9 inner folds. KKT is the worst violation by any group along nestnet's final "
    "path, relative to the penalty."
)


def draw(spec: Spec) -> Problem:
    """Draw data in which whole groups of neighbouring columns bear on every output."""
    X, _, _, folds = generate(replace(spec, family="gaussian", joint=False))
    rng, size = np.random.default_rng(spec.seed + 1), spec.group_size
    groups = rng.choice(spec.columns // size, spec.signal, replace=False)
    chosen = X[:, (size * groups[:, None] + np.arange(size)).ravel()]
    eta = (chosen / chosen.std(axis=0)) @ rng.standard_normal((chosen.shape[1], spec.outputs))
    eta = STRENGTH[spec.family] * (eta - eta.mean(axis=0)) / eta.std(axis=0)
    if spec.joint and spec.family == "gaussian":
        y = eta + rng.standard_normal(eta.shape)
    else:
        y = response(spec.family, eta, rng)
    top = np.linalg.norm(_pulls(spec, X, y, np.zeros_like(eta)), axis=1).max()
    return Problem(X, y, top * np.geomspace(1, 1e-2, N_LAMBDAS), folds)


def _pulls(spec: Spec, X: np.ndarray, y: np.ndarray, eta: np.ndarray) -> np.ndarray:
    """Return minus the gradient in each group's standardized coefficients, over √m, as a row."""
    if spec.family == "multinomial":
        residual = np.eye(spec.outputs)[y] - special.softmax(eta, axis=1)
    else:
        residual = y.reshape(eta.shape) - (special.expit(eta) if spec.family == "binomial" else eta)
    pulls = X.T @ (residual - residual.mean(axis=0)) / (len(X) * X.std(axis=0)[:, None])
    return pulls.reshape(spec.columns // spec.group_size, -1) / np.sqrt(spec.group_size)


def worst_violation(spec: Spec, problem: Problem, path: Any) -> float:
    """Return the largest violation by any group at every tenth λ, relative to the penalty."""
    X, y, worst = problem.X, problem.y, 0.0
    scale = center_and_scale(X)[1][:, None]
    for penalty, coef, intercept in [*zip(path.lambdas, path.coef, path.intercept, strict=True)][
        9::10
    ]:
        coef = np.atleast_2d(coef).T
        pulls = _pulls(spec, X, y, X @ coef + intercept) / penalty
        b = (coef * scale).reshape(pulls.shape)
        norms = np.linalg.norm(b, axis=1)
        left = np.linalg.norm(pulls - b / np.where(norms > 0, norms, 1)[:, None], axis=1)
        worst = max(worst, (left - (norms == 0)).max())
    return worst


def make_model(spec: Spec, grid: np.ndarray) -> Any:
    """Return the nestnet model for `spec`."""
    groups = np.arange(spec.columns) // spec.group_size if spec.group_size > 1 else None
    if spec.family != "gaussian":
        return LogisticNetCV(feature_groups=groups, joint=spec.joint, lambdas=grid)
    return (MultiTaskNetCV if spec.joint else LassoCV)(feature_groups=groups, lambdas=grid)


def compare(name: str, chosen: list[str] | None, *, ours: bool) -> list[list[str]]:
    """Return a row for each peer that ran, or one for nestnet alone."""
    spec, known = JOBS[name]
    problem, seconds, score, violation, rows = draw(spec), np.nan, np.nan, np.nan, []
    if ours:
        job = partial(
            nested_cv, make_model(spec, problem.grid), problem.X, problem.y, cv=problem.folds
        )
        results = []
        seconds = measure.median(partial(measure.clock, lambda: results.append(job()))).seconds
        score = next(f.score for f in results[0].folds if problem.folds[f.test[0]] == 0)
        violation = worst_violation(spec, problem, results[0].model.path_)
    for peer in peers.installed(known[:1] if chosen is None else [p for p in known if p in chosen]):
        with peers.start(peer, spec, problem, peers.SAMPLED_PATHS) as pool:
            run = pool.sampled_nested(default_grid=False, tune_fully=True)
        timed = f"{peer} {pool.version}: {measure.duration(run.seconds)}"
        rows.append((timed, f"{run.seconds / seconds:.1f}x", f"{run.score:.4f}"))
    first = [name, spec.shape, measure.duration(seconds)]
    return [
        [*first, timed, ratio, f"{score:.4f}", theirs, f"{violation:.1e}"]
        for timed, ratio, theirs in rows or [("", "", "")]
    ]


def main() -> None:
    """Run the command line."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--peers", nargs="*", help="default: the quickest for each job")
    parser.add_argument("--only-peers", action="store_true", help="leave nestnet out")
    options = measure.parse_names(parser, JOBS)
    measure.require_release_build()
    rows = []
    for name in options.names:
        rows += compare(name, options.peers, ours=not options.only_peers)
        print("  ".join(rows[-1]), file=sys.stderr)
    print(CAPTION, measure.table(HEADER, rows), measure.environment(), sep="\n\n")


if __name__ == "__main__":
    main()
