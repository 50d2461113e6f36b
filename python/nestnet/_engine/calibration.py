"""The calibration slope and intercept: the family's own unpenalised fit of y on its predictor."""

import numpy as np

from nestnet._bridge import Matrix, Problem
from nestnet._bridge.calls import Task, run_tasks
from nestnet._bridge.coefficients import relaxed
from nestnet._common.types import Floats
from nestnet._engine.requests import unpenalised_request
from nestnet._engine.settings import null_settings
from nestnet._families.decision import of_interest
from nestnet._families.fold_scores import HeldOut
from nestnet._inputs.options import Options

TOL = 1e-8


def calibration_slope(options: Options, fold: HeldOut, eta: Floats, offset: Floats | None) -> float:
    """b in y ~ a + b·η + offset. It is infinite if η separates two classes, and NaN if constant."""
    if not np.isfinite(eta).all() or eta.min() == eta.max():
        return np.nan
    if fold.response.family.separable:
        low, high = (eta[mass > 0] for mass in fold.mass())
        if not (len(low) and len(high)):
            return np.nan
        if low.max() <= high.min() or high.max() <= low.min():
            return np.inf if low.max() <= high.min() else -np.inf
    return fit_line(options, fold, eta[:, None].copy(), offset)[1]


def calibration_intercept(
    options: Options, fold: HeldOut, eta: Floats, offset: Floats | None
) -> float:
    """a in y ~ a + η + offset, for the class of interest: calibration in the large."""
    if not np.isfinite(eta).all():
        return np.nan
    whole = eta[None].copy() if offset is None else eta + offset
    intercept = fit_line(options, fold, np.empty((len(eta), 0)), whole)[0]
    return intercept if of_interest(options.decision.positive(fold.response)) else -intercept


def fit_line(
    options: Options, fold: HeldOut, X: Floats, offset: Floats | None
) -> tuple[float, float]:
    """The value at the mean of X, which has at most one column, and that column's coefficient."""
    outcomes = fold.response.take(fold.rows).outcomes(fold.weights, offset)
    settings = null_settings(options) | {"standardize": True, "impute": None, "max_iter": 1000}
    problem = Problem(Matrix.dense(X), outcomes, np.zeros(len(X), np.uint32), settings)
    asked = unpenalised_request(fold.target, TOL)
    (report,) = run_tasks([Task(problem, (), (), [asked], True, False)], 1, "a calibration line")
    model = relaxed(report.fits[0].legs[0].models, None)
    return float(model.levels[0, 0]), float(model.values.sum())
