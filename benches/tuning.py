"""Time the adaptive lasso and `max_features` against a plain nested run on the automatic grid."""

from __future__ import annotations

import argparse
from functools import partial
from typing import Any

import measure
from workloads import WORKLOADS, Problem, generate, make_model

NAMES = ("small", "tall", "wide", "wide-logistic", "tall-logistic", "sparse-gaussian", "cox")
PANEL = 10


def nested_seconds(name: str, problem: Problem, **settings: Any) -> float:
    """Time nestnet's nested job."""
    from nestnet import nested_cv

    model = make_model(WORKLOADS[name].spec, **settings)
    job = partial(nested_cv, model, problem.X, problem.y, cv=problem.folds)
    return measure.median(partial(measure.clock, job)).seconds


def main() -> None:
    """Print each option's time as a multiple of the plain run's."""
    names = measure.parse_names(argparse.ArgumentParser(description=__doc__), NAMES).names
    measure.require_release_build()
    rows = []
    for name in names:
        seconds = partial(nested_seconds, name, generate(WORKLOADS[name].spec))
        plain, others = seconds(), (seconds(adaptive=True), seconds(max_features=PANEL))
        rows.append([name, measure.duration(plain), *(f"{each / plain:.2f}×" for each in others)])
    print(measure.table(["Workload", "Plain", "Adaptive", f"At most {PANEL} columns"], rows))
    print(f"\n{measure.environment()}")


if __name__ == "__main__":
    main()
