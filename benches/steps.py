"""Time the steps learned inside every fold (imputation and screening), frames and horizons."""

from __future__ import annotations

import argparse
import warnings
from functools import partial
from importlib import import_module
from importlib.util import find_spec
from typing import Any

import numpy as np
from sklearn.exceptions import ConvergenceWarning
from sklearn.feature_selection import SelectKBest, f_regression
from sklearn.impute import SimpleImputer
from sklearn.linear_model import Lasso
from sklearn.model_selection import GridSearchCV, PredefinedSplit
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import measure
from workloads import N_FOLDS, N_LAMBDAS, WORKLOADS, Problem, generate, make_model

MISSING = 0.05
SCREENS = {"wide": 500, "tall": 100}
PIPELINE_STRIDE = 10


def nested_job(name: str, problem: Problem, horizons: Any = None, **settings: Any) -> partial[Any]:
    """Return nestnet's nested job."""
    from nestnet import nested_cv

    model = make_model(WORKLOADS[name].spec, lambdas=problem.grid, **settings)
    return partial(nested_cv, model, problem.X, problem.y, cv=problem.folds, horizons=horizons)


def pipeline_seconds(problem: Problem, screen: int) -> float:
    """Estimate the nested `GridSearchCV` from one outer fold at every tenth penalty.

    Each fit starts cold and repeats every step, so the cost is proportional to their number.
    """
    train = problem.folds != 0
    X, y, inner = problem.X[train], problem.y[train], PredefinedSplit(problem.folds[train])
    steps = SimpleImputer(), SelectKBest(f_regression, k=screen), StandardScaler(), Lasso()
    search = partial(
        GridSearchCV,
        make_pipeline(*steps),
        cv=inner,
        scoring="neg_mean_squared_error",
        n_jobs=measure.CORES,
        refit=False,
    )
    penalties = problem.grid[PIPELINE_STRIDE // 2 :: PIPELINE_STRIDE]
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ConvergenceWarning)
        search({"lasso__alpha": problem.grid[:1]}).fit(X, y)  # Starts the worker processes.
        part = measure.clock(partial(search({"lasso__alpha": penalties}).fit, X, y))
    all_fits = N_LAMBDAS * N_FOLDS**2  # 10 x 9 inner folds, and 10 for the final model.
    return part.seconds * all_fits / (len(penalties) * inner.get_n_splits())


def measure_case(name: str) -> list[list[str]]:
    """Return a workload's rows of the table."""
    problem = generate(WORKLOADS[name].spec)
    plain = nested_job(name, problem)
    if name not in SCREENS:
        timed = nested_job(name, problem, np.quantile(problem.y[:, 0], [0.25, 0.5, 0.75]))
        return [_row(f"{name}: three horizons", "plain run", *measure.in_turns(timed, plain))]
    screen = SCREENS[name]
    missing = np.random.default_rng(0).random(problem.X.shape) < MISSING
    gappy = problem._replace(X=np.where(missing, np.nan, problem.X))
    steps = measure.in_turns(nested_job(name, gappy, impute="mean", screen=screen), plain)
    rows = [_row(f"{name}: impute and screen={screen}", "plain run", *steps)]
    for library in filter(find_spec, ("pandas", "polars")):
        columns = {f"x{j}": column for j, column in enumerate(problem.X.T)}
        frame = nested_job(name, problem._replace(X=import_module(library).DataFrame(columns)))
        rows.append(_row(f"{name}: {library} frame", "array", *measure.in_turns(frame, plain)))
    if name == "wide":
        label, seconds = "wide: Pipeline in GridSearchCV", pipeline_seconds(gappy, screen)
        rows.append(_row(label, "impute and screen", seconds, steps[0]))
    return rows


def _row(label: str, against: str, seconds: float, reference: float) -> list[str]:
    times = [measure.duration(seconds), f"{against} {measure.duration(reference)}"]
    ratio = seconds / reference
    return [label, *times, f"{ratio:,.{2 if ratio < 100 else 0}f}x"]


def main() -> None:
    """Run the command line."""
    names = measure.parse_names(
        argparse.ArgumentParser(description=__doc__), [*SCREENS, "cox"]
    ).names
    measure.require_release_build()
    rows = [row for name in names for row in measure_case(name)]
    print(measure.table(["Nested run", "Time", "Against", "Ratio"], rows))
    print(
        f"\nImputing runs have {MISSING:.0%} of their cells missing. The Pipeline's time is scaled "
        f"up from one outer fold at every {PIPELINE_STRIDE}th penalty, and leaves out its refits."
        f"\n\n{measure.environment()}"
    )


if __name__ == "__main__":
    main()
