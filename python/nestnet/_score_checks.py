"""Checks of what tuning chose, and of the scores that followed."""

import math
from typing import TYPE_CHECKING, Any

import numpy as np

from . import _metrics, _tables
from ._curve import Curve
from ._grid import GAIN
from ._layout import number
from ._options import Options
from ._response import CLASSIFICATION
from ._tuning import Tuned
from ._types import Floats

if TYPE_CHECKING:
    from ._assessment import Assessment

_NO_SIGNAL = "Do not interpret the coefficients; more rows or better predictors are needed."


def null_choice(tuned: Tuned, options: Options) -> str | None:
    """Tuning chose a model in which no penalised column plays a part."""
    curve, model, penalty_factor = tuned.curve, tuned.model, options.penalty_factor
    if curve is None:
        return None
    used = model.values[0].any(axis=0)
    if penalty_factor is not None:
        factors = model.encoding.spread("penalty_factor", penalty_factor, 1.0)
        if not factors.any():
            return None
        used &= factors[model.columns] > 0
    if used.any() and (tuned.l1_ratio > 0 or not _swamped(tuned, curve, 0)):
        return None
    which = "predictors" if penalty_factor is None else "penalised predictors"
    losses = curve.losses()[curve.alike(tuned.index)]
    if len(losses) > 1 and not used.any() and np.allclose(losses, losses[0], rtol=1e-12, atol=0):
        return f"Every lambda on the grid leaves no {which}. Give smaller values in lambdas."
    if options.rule == "1se" and (best := curve.select("min")) != tuned.index:
        return (
            f'The "1se" rule chose the model with no {which}, since the best candidate\'s tuning '
            f"score, {number(curve.mean[best])}, is within one standard error of its "
            f'{number(curve.mean[tuned.index])}. Any signal is weak; rule="min" would use it.'
        )
    return f"Tuning chose the model with no {which}, as none did clearly better. {_NO_SIGNAL}"


def _swamped(tuned: Tuned, curve: Curve, end: int) -> bool:
    """Whether ridge chose this end of its grid, and the penalty swamps the data there.

    Ridge never reaches 0, but its coefficients then fall as 1/λ, and so the score is linear in 1/λ.
    """
    alike = curve.alike(tuned.index)
    if tuned.l1_ratio > 0 or tuned.index != alike[end]:
        return False
    if len(alike) < 3:
        # Two points show no shape, so the grid is blamed before the data.
        return end == -1
    alike = alike[::-1] if end else alike
    step = min(_half_a_decade(curve.lambdas[alike], curve.lambdas[alike[0]]), (len(alike) - 1) // 2)
    points = alike[[0, step, 2 * step]]
    with np.errstate(all="ignore"):
        near, far = np.diff(curve.mean[points]) / np.diff(1 / curve.lambdas[points])
        return bool(0.75 < near / far < 1.33)


def _half_a_decade(lambdas: Any, end: float) -> int:
    """The position of the other λ that is nearest to half a decade from `end`."""
    decades = np.abs(np.log10(np.maximum(lambdas / end, 1e-300)))
    return int(np.where(decades > 0, np.abs(decades - 0.5), np.inf).argmin())


def grid_edge(tuned: Tuned) -> str | None:
    """Tuning chose an end of the grid, where the score was still improving."""
    curve, chosen = tuned.curve, tuned.model.lambdas[0]
    if curve is None or not chosen:
        return None
    alike = curve.alike(tuned.index)
    if len(alike) < 2 or alike[0] < tuned.index < alike[-1]:
        return None
    lambdas = curve.lambdas[alike]
    smallest = chosen == lambdas[-1]
    # 1 − R² is a loss whose least is 0, like the others.
    losses = curve.losses()[alike] + (curve.scoring == "r2")
    least = losses[-1 if smallest else 0]
    # Exact fits and separable classes improve for ever, by amounts that no longer matter.
    floor = (GAIN if tuned.model.family in CLASSIFICATION else 1e-9) * abs(losses[0])
    gain = float(losses[_half_a_decade(lambdas, chosen)]) - float(least)
    matters = gain > max(GAIN * abs(least), floor if floor < np.inf else 0.0)
    if not (matters or (smallest and gain > 0 and _swamped(tuned, curve, -1))):
        return None
    end, beyond = ("smallest", "smaller") if smallest else ("largest", "larger")
    return (
        f"The chosen lambda, {number(chosen, 3)}, is the {end} on the grid, and the score was "
        f"still improving. Give {beyond} values in lambdas."
    )


def _clear_gain(gains: Floats, weights: Floats, repeats: int = 1) -> bool:
    """Whether the folds' mean gain is over one standard error. Repeats add no new rows."""
    if gains.min() > 0:
        return True
    (mean,), (se,) = _metrics.pool(gains[:, None], weights)
    folds = int(np.count_nonzero(weights))
    se = se * math.sqrt((folds - 1) / (folds / repeats - 1)) if folds > repeats else 0.0
    return bool(mean == np.inf or mean > se)


def no_gain(result: "Assessment", weights: Floats, final: Tuned) -> str | None:
    """The gain is within one paired standard error. `weights` is what each fold counts for."""
    unpenalised = _tables.adds_to_unpenalised(result)
    reference = _tables.reference_score(result)
    pairs = [(f.unpenalised if unpenalised else f.baseline, f.score) for f in result.folds]
    sign = -1 if result.greater_is_better else 1
    with np.errstate(all="ignore"):
        before, after = np.array(pairs).T ** (2 if result.scoring == "rmse" else 1)
        gains = sign * (before - after)
    better = sign * (reference - result.score) > 1e-9 * min(abs(reference), abs(result.score))
    if better and _clear_gain(gains, weights, len(result.repeat_scores)):
        return None
    how = "within one standard error of" if better else "no better than"
    which = "only the unpenalised columns" if unpenalised else "no predictors"
    advice = _NO_SIGNAL
    if unpenalised:
        advice = "The penalised columns add nothing clear: do not interpret their coefficients."
    if result.model.rule == "1se" and (curve := final.curve) is not None:
        with np.errstate(all="ignore"):
            forgone = curve.fold_scores[:, final.index] - curve.fold_scores[:, curve.select("min")]
        if _clear_gain(sign * forgone, 1.0 * ~np.isnan(forgone)):
            advice = 'The "1se" rule gave up a clear gain in tuning: try rule="min".'
    return (
        f"The score, {number(result.score)}, is {how} the {number(reference)} of a model with "
        f"{which}. {advice}"
    )


def unstable_folds(result: "Assessment") -> str | None:
    """One fold is far worse than chance allows, and makes up much of the score."""
    folds = [fold for fold in result.folds if fold.repeat == 0 and fold.score == fold.score]
    if len(folds) < 3 or result.scoring in ("auc", "concordance"):
        return None

    def loss(score: float) -> float:
        return {"r2": 1 - score, "rmse": score * score}.get(result.scoring, score)

    totals = [loss(fold.score) * len(fold.predictions) for fold in folds]
    worst = folds[totals.index(most := max(totals))]
    size, rows = len(worst.predictions), sum(len(fold.predictions) for fold in folds)
    others = sum(sorted(totals)[:-1]) / (rows - size)
    # Small folds vary more by chance, and so does the mean of few other rows.
    limit = (4 + 30 / size) * (1 + 10 / (rows - size))
    if min(totals) < 0 or not loss(worst.score) > limit * others > 0 or 4 * most < sum(totals):
        return None
    # A good classifier's loss comes from a few mistakes, which is no fault.
    if result.model.path_.family in CLASSIFICATION and worst.score < 2 * worst.baseline:
        return None
    return (
        f"Fold {worst.index} has {number(loss(worst.score) / others, 3)} times the loss of the "
        "others, so the score rests on a few rows. Look for outliers or an unusual batch in "
        f"folds[{worst.index}].test."
    )
