"""Measure what the automatic grid loses by stopping early, on curves that rise before they fall.

Each problem has a plain signal, which enters first; noise columns, which enter next and raise the
held-out loss; and a hidden signal, which needs large opposed coefficients and so enters last.
"""

from __future__ import annotations

import argparse
import itertools
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

import measure
from nestnet import Curve
from optimality import Family
from workloads import Spec, make_model, response

# Given a number of rows, draws the columns that hide a signal, and that signal.
Kind = Callable[[int, np.random.Generator], tuple[np.ndarray, np.ndarray]]

DECADE = 25
N_FOLDS = 5
PLAIN_COLUMNS = 3
# The SD of the true linear predictor.
STRENGTH: dict[Family, float] = {"gaussian": 3.0, "binomial": 4.0}
# A loss, rise or fall counts when it is over this share.
MATERIAL = 0.03
# The grid may stop only where its fit has this many columns.
LEAST_COLUMNS = 30


def twins(rows: int, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """Pairs of nearly equal columns, whose differences carry the signal."""
    first, difference = rng.standard_normal((2, rows, rng.integers(1, 4)))
    return np.hstack([first, first + rng.uniform(0.02, 0.08) * difference]), difference.sum(axis=1)


def batches(rows: int, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """Markers under a large batch effect, which must be subtracted to reveal their contrast."""
    shift = rng.standard_normal(8)[rng.integers(0, 8, rows)]
    markers = rng.standard_normal((rows, 10))
    contrast = markers[:, :2].sum(axis=1) - markers[:, 2:4].sum(axis=1)
    return markers + rng.uniform(15, 50) * _standardized(shift)[:, None], contrast


def spectra(rows: int, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """Smooth spectra, in which broad bands cover the faint peak that carries the signal."""
    wavelengths = np.linspace(0, 1, 20)
    bands = np.exp(-0.5 * ((wavelengths - np.linspace(0, 1, 4)[:, None]) / 0.3) ** 2)
    peak = np.exp(-0.5 * ((wavelengths - rng.uniform(0.2, 0.8)) / 0.06) ** 2)
    amount = rng.standard_normal(rows)
    faint = np.outer(amount, peak) + 0.05 * rng.standard_normal((rows, len(wavelengths)))
    return rng.standard_normal((rows, len(bands))) @ bands + rng.uniform(0.04, 0.12) * faint, amount


def control(rows: int, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """Columns that hide nothing, so that the grid should stop early and lose nothing."""
    columns = rng.standard_normal((rows, 5))
    return columns, columns.sum(axis=1)


KINDS = {kind.__name__: kind for kind in (twins, batches, spectra)}


class Outcome(NamedTuple):
    """One problem's result. `loss` and `saved` are shares of the whole lattice's loss and λ."""

    rises_then_falls: bool
    loss: float
    saved: float


def draw(kind: Kind, family: Family, seed: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return X, y and fold labels."""
    rng = np.random.default_rng(seed)
    rows = rng.integers(200, 400)
    hiding, hidden = kind(rows, rng)
    others = rng.standard_normal((rows, rng.integers(40, 70)))
    plain = others[:, :PLAIN_COLUMNS].sum(axis=1)
    eta = _standardized(hidden) + rng.uniform(0.2, 0.6) * _standardized(plain)
    y = response(family, STRENGTH[family] * _standardized(eta)[:, None], rng)
    return np.hstack([hiding, others]), y, rng.permutation(rows) % N_FOLDS


def study(kind: Kind, family: Family, seed: int) -> Outcome:
    """Fit on the automatic grid, and on the lattice as deep as it goes with no early stop."""
    X, y, folds = draw(kind, family, seed)

    def fit(lambdas: np.ndarray | None) -> Any:
        return make_model(Spec(*X.shape, family), lambdas=lambdas, cv=folds).fit(X, y)

    automatic, decades, whole = fit(None).curve_, 0, None
    while more := _more_decades(whole.curve_, decades, family) if whole else 2:
        decades += more
        whole = fit(automatic.lambdas[0] * 10 ** (-np.arange(decades * DECADE + 1) / DECADE))
    return Outcome(
        _rises_then_falls(whole.curve_, np.count_nonzero(whole.path_.coef, axis=1)),
        automatic.mean.min() / whole.curve_.mean.min() - 1,
        1 - len(automatic.lambdas) / len(whole.curve_.lambdas),
    )


def _more_decades(curve: Curve, decades: int, family: Family) -> int:
    """Steps 3 and 4 of "The grid" in docs/objective.md, for a curve that is `decades` deep."""
    mean, best = curve.mean, curve.select()
    steps_left = len(mean) - 1 - best
    risen = mean[-1] - mean[best] > max(0.01 * mean[best], _paired_se(curve, -1, best))
    if decades == 2 and not (risen and steps_left >= DECADE // 2):
        return 2
    gain = (mean[-1 - DECADE] - mean[best]) / mean[0 if family == "binomial" else best]
    return int(steps_left <= DECADE // 2 and gain > 1e-3 and decades < 10)


def _rises_then_falls(curve: Curve, columns: np.ndarray) -> bool:
    """Whether a rule that saw only the curve so far would be misled.

    Somewhere the fit has enough columns to stop, and the curve has risen for 5 steps to two paired
    standard errors above its best so far; later it falls materially below that best.
    """
    mean = curve.mean
    for at in range(5, len(mean)):
        best = int(mean[:at].argmin())
        if (
            columns[at] >= LEAST_COLUMNS
            and (np.diff(mean[at - 5 : at + 1]) > 0).all()
            and mean[at] - mean[best] >= 2 * _paired_se(curve, at, best)
            and mean[best] > (1 + MATERIAL) * mean[at:].min()
        ):
            return True
    return False


def _paired_se(curve: Curve, one: int, other: int) -> float:
    differences = curve.fold_scores[:, one] - curve.fold_scores[:, other]
    return float(differences.std(ddof=1) / np.sqrt(len(differences)))


def _standardized(values: np.ndarray) -> np.ndarray:
    return (values - values.mean()) / values.std()


def _row(label: str, outcomes: list[Outcome]) -> list[str]:
    misleading, loss, saved = np.array(outcomes).T
    return [
        label,
        f"{len(outcomes):,}",
        f"{misleading.mean():.0%}",
        f"{np.mean(loss > MATERIAL):.1%}",
        f"{loss.mean():.2%}",
        f"{loss.max():.1%}",
        f"{saved.mean():.0%}",
    ]


def main() -> None:
    """Run the command line."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=1000, help="dealt in turn to the table's rows")
    options = measure.parse_names(parser, KINDS)
    measure.require_release_build()
    cases = list(itertools.product(options.names, STRENGTH))[: options.seeds]
    outcomes = {
        f"{kind}, {family}": [
            study(KINDS[kind], family, seed) for seed in range(first, options.seeds, len(cases))
        ]
        for first, (kind, family) in enumerate(cases)
    }
    outcomes["all of these"] = list(itertools.chain(*outcomes.values()))
    for family in STRENGTH:
        seeds = range(options.seeds // len(cases))
        outcomes[f"control, {family}"] = [study(control, family, seed) for seed in seeds]
    header = ["Kind", "Seeds", "Rise, then fall", f"Lose over {MATERIAL:.0%}"]
    header += ["Mean loss", "Worst loss", "λ saved"]
    print(measure.table(header, list(itertools.starmap(_row, outcomes.items()))))
    print(f"\n{measure.environment()}")


if __name__ == "__main__":
    main()
