"""Time the adaptive lasso and `max_features` against a plain nested run on the automatic grid."""

from __future__ import annotations

import argparse
from functools import partial
from typing import Any

import measure
from workloads import WORKLOADS, Problem, generate, make_model

NAMES = ("small", "tall", "wide", "wide-logistic", "tall-logistic", "sparse-gaussian", "cox")
PANEL = 10


def nested_job(name: str, problem: Problem, **settings: Any) -> partial[Any]:
    """Return nestnet's nested job."""
    from nestnet import nested_cv

    model = make_model(WORKLOADS[name].spec, **settings)
    return partial(nested_cv, model, problem.X, problem.y, cv=problem.folds)


def main() -> None:
    """Print each option's time as a multiple of the plain run's."""
    names = measure.parse_names(argparse.ArgumentParser(description=__doc__), NAMES).names
    measure.require_release_build()
    rows = []
    for name in names:
        job = partial(nested_job, name, generate(WORKLOADS[name].spec))
        plain, *others = measure.in_turns(job(), job(adaptive=True), job(max_features=PANEL))
        rows.append([name, measure.duration(plain), *(f"{each / plain:.2f}×" for each in others)])
    print(measure.table(["Workload", "Plain", "Adaptive", f"At most {PANEL} columns"], rows))
    print(f"\n{measure.environment()}")


if __name__ == "__main__":
    main()
