"""Checks of what tuning chose."""

from typing import Any

import numpy as np

from nestnet._common.types import Floats
from nestnet._display.layout import number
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
    if used and (tuned.setting.l1_ratio > 0 or not _swamped(tuned, curve, 0)):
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


def _swamped(tuned: Tuned, curve: Curve, end: int) -> bool:
    """Whether ridge chose this end of its grid, and the penalty swamps the data there.

    Ridge never reaches 0, but its coefficients then fall as 1/λ, and so the score is linear in 1/λ.
    """
    alike = curve.alike(tuned.index)
    if tuned.setting.l1_ratio > 0 or tuned.index != alike[end]:
        return False
    if len(alike) < 3:
        # Two points show no shape, so the grid is blamed before the data.
        return end == -1
    alike = alike[::-1] if end else alike
    step = min(half_a_decade(curve.lambdas[alike], curve.lambdas[alike[0]]), (len(alike) - 1) // 2)
    points = alike[[0, step, 2 * step]]
    with np.errstate(all="ignore"):
        return bool(is_linear(curve.mean[points], 1 / curve.lambdas[points]))


def is_linear(y: Floats, x: Floats) -> Any:
    """Whether three points lie about on a line: for one curve, or for each row."""
    near, far = (np.diff(y) / np.diff(x)).T
    return (near / far > 0.75) & (near / far < 1.33)


def half_a_decade(lambdas: Floats, end: Any) -> Any:
    """The position of the other λ that is nearest to half a decade from `end`, in each row."""
    decades = np.abs(np.log10(np.maximum(lambdas / end, 1e-300)))
    return np.where(decades > 0, np.abs(decades - 0.5), np.inf).argmin(axis=-1)


def grid_edge(tuned: Tuned) -> str | None:
    """Tuning chose an end of the grid, where the score was still improving."""
    curve, chosen = tuned.curve, tuned.model.path.lambdas[0]
    if curve is None or not chosen:
        return None
    alike = curve.alike(tuned.index)
    if len(alike) < 2 or alike[0] < tuned.index < alike[-1]:
        return None
    lambdas = curve.lambdas[alike]
    smallest = chosen == lambdas[-1]
    if smallest and tuned.limited:
        return None
    # 1 − R² is a loss whose least is 0, like the others.
    losses = curve.losses()[alike] + (curve.scoring == "r2")
    least = losses[-1 if smallest else 0]
    # Exact fits and separable classes improve for ever, by amounts that no longer matter.
    floor = (GAIN if tuned.model.family.separable else 1e-9) * abs(losses[0])
    gain = float(losses[half_a_decade(lambdas, chosen)]) - float(least)
    matters = gain > max(GAIN * abs(least), floor if floor < np.inf else 0.0)
    if not (matters or (smallest and gain > 0 and _swamped(tuned, curve, -1))):
        return None
    end, beyond = ("smallest", "smaller") if smallest else ("largest", "larger")
    return (
        f"The chosen lambda, {number(chosen, 3)}, is the {end} on the grid, and the score was "
        f"still improving. Give {beyond} values in lambdas."
    )
