"""Checks of what tuning chose, and of the scores that followed."""

from typing import TYPE_CHECKING, Any

import numpy as np

from ._grid import GAIN
from ._layout import number
from ._tuning import Tuned

if TYPE_CHECKING:
    from ._assessment import Assessment

_NO_SIGNAL = "Do not interpret the coefficients; more rows or better predictors are needed."
_CLASSES = ("binomial", "multinomial")


def null_choice(tuned: Tuned, penalty_factor: Any) -> str | None:
    """Tuning chose a model in which no penalised column plays a part."""
    model, path = tuned.model, tuned.path
    # Ties go to the largest λ, so a null model with unpenalised columns is at the top of its path.
    if tuned.curve is None or (
        model.lambdas[0] < path.lambdas[0] and np.count_nonzero(model.values)
    ):
        return None
    penalised: Any = slice(None)
    if penalty_factor is not None:
        factors = model.encoding.spread("penalty_factor", penalty_factor, 1.0)
        if not factors.any():
            return None
        penalised = factors[path.columns] > 0
    sizes = _sizes(tuned, penalised)
    if model.values.any() and sizes[0] and not _swamped(tuned, sizes, 0):
        return None
    which = "predictors" if penalty_factor is None else "penalised predictors"
    if len(path) > 1 and not sizes.any():
        return f"Every lambda on the grid leaves no {which}. Give smaller values in lambdas."
    return f"Tuning chose the model with no {which}, as none did clearly better. {_NO_SIGNAL}"


def _sizes(tuned: Tuned, columns: Any) -> Any:
    """The L1 norm of some of the path's standardized coefficients, at each λ."""
    scaled = np.abs(tuned.path.values).sum(axis=1) * tuned.description[1][tuned.path.columns]
    return scaled[:, columns].sum(axis=1)


def _swamped(tuned: Tuned, sizes: Any, end: int) -> bool:
    """Ridge never reaches 0, but once the penalty swamps the data, coefficients fall as 1/λ."""
    lambdas = tuned.path.lambdas
    if tuned.l1_ratio > 0 or len(lambdas) < 2:
        return False
    products = (sizes * lambdas)[[end, _half_a_decade(lambdas, lambdas[end])]]
    return bool(products.max() < 1.1 * products.min())


def _half_a_decade(lambdas: Any, end: float) -> int:
    """The position of the other λ that is nearest to half a decade from `end`."""
    decades = np.abs(np.log10(np.maximum(lambdas / end, 1e-300)))
    return int(np.where(decades > 0, np.abs(decades - 0.5), np.inf).argmin())


def grid_edge(tuned: Tuned) -> str | None:
    """Tuning chose an end of the grid, where the score was still improving."""
    curve, lambdas, chosen = tuned.curve, tuned.path.lambdas, tuned.model.lambdas[0]
    if curve is None or lambdas[-1] < chosen < lambdas[0] or not chosen or len(lambdas) < 2:
        return None
    smallest = chosen == lambdas[-1]
    # 1 − R² is a loss whose least is 0, like the others.
    losses = curve.losses()[curve.alike(tuned.index)] + (curve.scoring == "r2")
    least = losses[-1 if smallest else 0]
    # Exact fits and separable classes improve for ever, by amounts that no longer matter.
    floor = (GAIN if tuned.model.family in _CLASSES else 1e-9) * abs(losses[0])
    gain = float(losses[_half_a_decade(lambdas, chosen)]) - float(least)
    matters = gain > max(GAIN * abs(least), floor if floor < np.inf else 0.0)
    if not (matters or (smallest and gain > 0 and _swamped(tuned, _sizes(tuned, slice(None)), -1))):
        return None
    end, beyond = ("smallest", "smaller") if smallest else ("largest", "larger")
    return (
        f"The chosen lambda, {number(chosen, 3)}, is the {end} on the grid, and the score was "
        f"still improving. Give {beyond} values in lambdas."
    )


def no_gain(result: "Assessment") -> str | None:
    baseline = result.baseline[result.scoring]
    gain = result.score - baseline if result.greater_is_better else baseline - result.score
    if gain > 1e-9 * abs(baseline):
        return None
    return (
        f"The score, {number(result.score)}, is no better than the {number(baseline)} of a model "
        f"with no predictors. {_NO_SIGNAL}"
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
    if result.model.path_.family in _CLASSES and worst.score < 2 * worst.baseline:
        return None
    return (
        f"Fold {worst.index} has {number(loss(worst.score) / others, 3)} times the loss of the "
        "others, so the score rests on a few rows. Look for outliers or an unusual batch in "
        f"folds[{worst.index}].test."
    )
