"""The calibration slopes and intercepts of many resamples, from the fit to the whole cohort."""

from collections.abc import Callable

import numpy as np
from numpy.polynomial.chebyshev import chebder, chebpts1, chebval, chebvander

from nestnet._common.types import Floats
from nestnet._engine.calibration import TOL, calibration_slope, fit_line
from nestnet._families.decision import of_interest
from nestnet._families.fold_scores import HeldOut
from nestnet._inputs.options import Options

#: The most Newton steps for a resample. One that needs more is nearly separated.
_STEPS = 8
#: Cox slopes are sought within about this many standard errors of the whole cohort's.
_REACH = 5
#: Beyond this many values of the deviance, a fit is as quick.
_MOST_TERMS = 32


def logistic_calibrations(
    options: Options, fold: HeldOut, eta: Floats, offset: Floats | None, name: str
) -> Callable[[Floats], Floats]:
    """A function from resamples × rows of counts to each one's slope or intercept, by `name`.

    They take Newton steps together, from the fit to all the rows. One that does not settle is NaN.
    """
    sloped, mass = name == "calibration_slope", fold.mass()
    fixed = np.zeros(len(eta)) if offset is None else offset[0]
    weights, y = mass.sum(axis=0) / mass.sum(), mass[1] / mass.sum(axis=0)
    x = eta - weights @ eta
    if sloped:
        level, start = fit_line(options, fold, x[:, None].copy(), offset)
        fitted, unit = fixed + level + start * x, 1 / np.sqrt(weights @ x**2)
    else:
        start = fit_line(options, fold, np.empty((len(eta), 0)), (fixed + eta)[None])[0]
        fitted, unit = fixed + eta + start, 1.0
    sign = 1 if sloped or of_interest(options.decision.positive(fold.response)) else -1
    # A standardized column. The log odds against the second class are (1, a, b) times `lines`.
    powers = (x * unit) ** np.arange(1 + 2 * sloped)[:, None]
    lines, moments = -np.vstack([fitted, powers[: 1 + sloped]]), (powers * weights).T
    seen = moments * y[:, None]

    def refit(counts: Floats) -> Floats:
        found, wanted = np.full(len(counts), np.nan), counts @ seen
        left, theta = np.arange(len(counts)), np.eye(1, len(lines))
        for _ in range(_STEPS):
            p = theta @ lines
            np.reciprocal(np.add(np.exp(p, out=p), 1, out=p), out=p)
            expected = counts * p
            g = (wanted - (first := expected @ moments)).T
            h = (first - np.multiply(expected, p, out=expected) @ moments).T
            step = np.array([np.zeros(len(left)), *_newton_step(g, h)]).T
            theta = theta + step
            # The error that remains is about the square of the step.
            moving = ~(np.abs(step).max(axis=1) < np.sqrt(TOL))
            found[left[~moving]] = theta[~moving, -1]
            if not moving.any():
                break
            if not moving.all():
                left, theta, counts, wanted = (v[moving] for v in (left, theta, counts, wanted))
        return np.asarray(sign * (start + unit * found))

    return refit


def _newton_step(g: Floats, h: Floats) -> list[Floats]:
    """From the sums of the residuals and of the variances times 1, and maybe times x and x²."""
    if len(h) == 1:
        return [g[0] / h[0]]
    centre = h[1] / h[0]
    spread = h[2] - centre * h[1]
    slope = (g[1] - centre * g[0]) / np.where(spread > TOL * h[2], spread, np.nan)
    return [g[0] / h[0] - centre * slope, slope]


def cox_slopes(
    options: Options, fold: HeldOut, eta: Floats, offset: Floats | None, events: float
) -> Callable[[Floats], Floats]:
    """As `logistic_calibrations`, for the Cox slope. So many units have `events`, in effect.

    A resample's deviance is smooth in the slope, so a polynomial through a few values of it has the
    same minimum. One whose slope is beyond those values is NaN.
    """
    outcomes = fold.response.take(fold.rows).outcomes(fold.weights, offset)
    centre, reach = calibration_slope(options, fold, eta, offset), _REACH / eta.std() / events**0.5

    def series(counts: Floats, terms: int) -> Floats:
        """Chebyshev's coefficients, as terms × resamples."""
        nodes, every = chebpts1(terms), np.arange(len(eta), dtype=np.uint32)
        slopes, drawn = (centre + reach * nodes)[:, None], map(every.repeat, counts.astype(np.intp))
        values = [outcomes.score(rows, slopes * eta.take(rows), ["deviance"]) for rows in drawn]
        return np.asarray(np.linalg.solve(chebvander(nodes, terms - 1), np.hstack(values)), float)

    whole = np.abs(series(np.ones((1, len(eta))), _MOST_TERMS)[:, 0])
    # A resample gets the terms that the cohort needs, and one more to show that they suffice.
    terms = np.flatnonzero(~(whole < TOL * whole[2])).max() + 2

    def refit(counts: Floats) -> Floats:
        if terms > _MOST_TERMS:
            return np.full(len(counts), np.nan)
        found, at = series(counts, terms), np.zeros(len(counts))
        first, second = chebder(found), chebder(found, 2)
        for _ in range(_STEPS):
            step = chebval(at, first, tensor=False) / chebval(at, second, tensor=False)
            at -= step
        exact = (np.abs(step) < TOL) & (np.abs(found[-1]) < 10 * TOL * found[2])
        return np.where(exact & (np.abs(at) < 1), centre + reach * at, np.nan)

    return refit
