"""Checks of what tuning chose."""

import numpy as np

from nestnet._common.types import Floats, Mask, Positions
from nestnet._display.layout import number
from nestnet._families.metrics import Metric, metric_named
from nestnet._inputs.options import Options
from nestnet._model.curve import Curve
from nestnet._tuning.grid import GAIN
from nestnet._tuning.refit import Tuned

NO_SIGNAL = "Do not interpret the coefficients; more rows or better predictors are needed."
ADDS_NOTHING = "The penalised columns add nothing clear: do not interpret their coefficients."


def null_choice(tuned: Tuned, options: Options) -> str | None:
    """Tuning chose a model in which no penalised column plays a part."""
    curve, factors, used = tuned.curve, tuned.penalty_factors(options), tuned.selected > 0
    if curve is None or (factors is not None and not factors.any()):
        return None
    if used and (tuned.setting.l1_ratio > 0 or not _at_an_end(tuned, curve)[0]):
        return None
    which = "predictors" if factors is None or factors.all() else "penalised predictors"
    losses = curve.losses()[curve.alike(tuned.index)]
    if not used and tuned.limited and tuned.index == curve.alike(tuned.index)[-1]:
        return (
            f"The first {which} to enter on the grid outnumber max_features, so the model has "
            "none. Raise max_features, or give closer values in lambdas."
        )
    # After a first fit with no columns, no lambda could bring one in.
    helps = tuned.factors is None or np.isfinite(tuned.factors[tuned.factors > 0]).any()
    if (
        helps
        and len(losses) > 1
        and not used
        and np.allclose(losses, losses[0], rtol=1e-12, atol=0)
    ):
        return f"Every lambda on the grid leaves no {which}. Give smaller values in lambdas."
    if options.rule == "1se" and (best := curve.select("min")) != tuned.index:
        return (
            f'The "1se" rule chose the model with no {which}, since the best candidate\'s tuning '
            f"score, {number(curve.mean[best])}, is within one standard error of its "
            f'{number(curve.mean[tuned.index])}. Any signal is weak; rule="min" would use it.'
        )
    return f"Tuning chose the model with no {which}, as none did clearly better. {NO_SIGNAL}"


def grid_edge(tuned: Tuned) -> str | None:
    """Tuning chose an end of the grid, where the score was still improving."""
    curve, chosen = tuned.curve, tuned.model.path.lambdas[0]
    if curve is None or not chosen or not _at_an_end(tuned, curve)[1]:
        return None
    smallest = tuned.index == curve.alike(tuned.index)[-1]
    if smallest and tuned.limited:
        return None
    end, beyond = ("smallest", "smaller") if smallest else ("largest", "larger")
    return (
        f"The chosen lambda, {number(chosen, 3)}, is the {end} on the grid, and the score was "
        f"still improving. Give {beyond} values in lambdas."
    )


def _at_an_end(tuned: Tuned, curve: Curve) -> tuple[bool, bool]:
    """`judge_ends` for the choice. Neither holds if that is inside its grid."""
    alike = curve.alike(tuned.index)
    if len(alike) < 2 or alike[0] < tuned.index < alike[-1]:
        return False, False
    inwards = (alike if tuned.index == alike[0] else alike[::-1])[None]
    metric, counts = metric_named(curve.scoring, curve.greater_is_better), np.array([len(alike)])
    ridge, separable = tuned.setting.l1_ratio == 0, tuned.model.family.separable
    with np.errstate(all="ignore"):
        lambdas, mean = curve.lambdas[inwards], curve.mean[inwards]
        (null,), (edge,) = judge_ends(metric, lambdas, mean, counts, ridge, separable)
    return null, edge


def judge_ends(
    metric: Metric, lambdas: Floats, mean: Floats, counts: Positions, ridge: bool, separable: bool
) -> tuple[Mask, Mask]:
    """Whether each choice is the null model in effect, and whether its score was still improving.

    The arrays are curves × λ, read from the end that was chosen. Each has `counts` of those λ, at
    least 2, and then repeats its last.
    """
    each, smallest = np.arange(len(counts)), lambdas[:, 0] < lambdas[:, 1]
    decades = np.abs(np.log10(np.maximum(lambdas / lambdas[:, :1], 1e-300)))
    half = np.where(decades > 0, np.abs(decades - 0.5), np.inf).argmin(axis=1)
    # Ridge never reaches 0. Where the penalty swamps the data, its coefficients fall as 1/λ, and
    # so the score is linear in 1/λ. Two points show no shape, so the grid is blamed for them.
    points = each[:, None], np.minimum(half, (counts - 1) // 2)[:, None] * np.arange(3)
    near, far = (np.diff(mean[points]) / np.diff(1 / lambdas[points])).T
    swamped = ridge & np.where(counts < 3, smallest, (near / far > 0.75) & (near / far < 1.33))
    # 1 − R² is a loss whose least is 0, like the others.
    losses = np.fmin(-mean if metric.greater_is_better else mean, np.inf) + (metric.name == "r2")
    gain, of_largest = losses[each, half] - losses[:, 0], losses[each, -1 * smallest]
    # Exact fits and separable classes improve for ever, by amounts that no longer matter.
    floor = (GAIN if separable else 1e-9) * np.abs(np.where(of_largest < np.inf, of_largest, 0))
    matters, null = gain > np.maximum(GAIN * np.abs(losses[:, 0]), floor), swamped & ~smallest
    return null, ~null & (matters | (swamped & (gain > 0)))
