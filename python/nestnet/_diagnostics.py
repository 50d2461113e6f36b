"""Signs that a result deserves less trust, each with what to do about it."""

import numbers
import warnings
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from . import _folds
from ._data import Data
from ._duplicates import Duplicates
from ._engine import Engine
from ._grid import GAIN
from ._splits import Splits
from ._tuning import Tuned

if TYPE_CHECKING:
    from ._assessment import Assessment

#: With fewer groups than this, a score says little about new ones.
_FEW_GROUPS = 5


@dataclass(frozen=True)
class Diagnostic:
    """A `code` for programs, and a `message` that says what was seen and what to do."""

    code: str
    message: str

    def __str__(self) -> str:
        return f"{self.code}: {self.message}"


def warn(diagnostics: Sequence[Diagnostic]) -> None:
    """Warns, once, if a fit missed its accuracy. Other diagnostics are only reported."""
    if missed := [own for own in diagnostics if own.code == "not_converged"]:
        warnings.warn(missed[0].message, ConvergenceWarning, stacklevel=3)


def not_converged(excess: float) -> list[Diagnostic]:
    if excess <= 1 + 1e-9:
        return []
    message = (
        f"A fit did not converge: it missed its accuracy by a factor of {excess:.3g}. Raise "
        "max_iter or tol, leave out the smallest lambdas, or standardize the columns."
    )
    return [Diagnostic("not_converged", message)]


def of_choice(tuned: Tuned) -> list[Diagnostic]:
    """What the tuning of one model shows."""
    found, curve = not_converged(tuned.excess), tuned.curve
    if curve is None:
        return found
    null = not tuned.model.values.any()
    if null:
        message = (
            "Tuning chose the model with no predictors, since no other did better. Do not "
            "interpret its coefficients; more rows or better predictors are needed."
        )
        found.append(Diagnostic("no_signal", message))
    alike, chosen = curve.alike(tuned.index), curve.lambdas[tuned.index]
    if (
        len(alike) > 1
        and chosen > 0
        and (tuned.index == alike[-1] or (tuned.index == alike[0] and not null))
    ):
        # An end matters if the score was still improving over the last half decade.
        losses, ratios = curve.losses(), np.maximum(curve.lambdas[alike] / chosen, 1e-300)
        nearby = alike[np.abs(np.abs(np.log10(ratios)) - 0.5 + 1e9 * (ratios == 1)).argmin()]
        size = abs(losses[tuned.index] + (curve.scoring == "r2"))
        if losses[nearby] > losses[tuned.index] + GAIN * size > -np.inf and size > 1e-9 * abs(
            losses[alike[0]]
        ):
            end, beyond = (
                ("smallest", "smaller") if tuned.index == alike[-1] else ("largest", "larger")
            )
            message = (
                f"The chosen lambda, {chosen:.3g}, is the {end} on the grid, and the score was "
                f"still improving. Give {beyond} values in lambdas."
            )
            found.append(Diagnostic("grid_edge", message))
    return found


def of_fit(engine: Engine, tuned: Tuned) -> list[Diagnostic]:
    found = of_choice(tuned)
    if tuned.curve is not None:
        found += _few_groups(engine.data, engine.options.cv) + _tuning_split(
            engine.data, [tuned.splits]
        )
        found += _missing_class(engine.data, [tuned.splits])
        found += _duplicate_rows(Duplicates(engine), [tuned.splits], 0)
    return found


class Checks:
    """The checks of a nested run. Those that do not depend on the target are made once."""

    def __init__(self, engine: Engine, plan: _folds.Plan) -> None:
        data, self._outer = engine.data, plan.outer
        tuning = [inner for inners in plan.inner for inner in inners] + [plan.final] * (
            plan.final is not None
        )
        self._duplicates = Duplicates(engine)
        self._of_design = [
            *_few_groups(data, plan.asked),
            *_uneven_coverage(data, plan.outer),
            *(_tuning_split(data, tuning) if engine.options.cv is not None else []),  # type: ignore[arg-type]
            *_missing_class(data, [*plan.outer, *tuning]),  # type: ignore[list-item]
            *_unseen_level(data, plan.outer),
        ]

    def of_assessment(
        self, result: "Assessment", tuned: Sequence[Tuned], target: int
    ) -> list[Diagnostic]:
        found = not_converged(max(own.excess for own in tuned)) + _no_signal(result)
        if not found or found[-1].code != "no_signal":
            models = [result.model, *(fold.model for fold in result.folds)]
            edges = [
                own for model in models for own in model.diagnostics_ if own.code == "grid_edge"
            ]
            if edges and (
                edges[0] in result.model.diagnostics_ or 2 * len(edges) > len(result.folds)
            ):
                found.append(edges[0])
        found += _unstable_folds(result) + _duplicate_rows(self._duplicates, self._outer, target)
        return found + self._of_design


def _no_signal(result: "Assessment") -> list[Diagnostic]:
    baseline = result.baseline[result.scoring]
    gain = result.score - baseline if result.greater_is_better else baseline - result.score
    if gain > 1e-9 * abs(baseline):
        return []
    message = (
        f"The score, {result.score:.4g}, is no better than the {baseline:.4g} of a model with no "
        "predictors. Do not interpret the coefficients; more rows or better predictors are needed."
    )
    return [Diagnostic("no_signal", message)]


def _unstable_folds(result: "Assessment") -> list[Diagnostic]:
    """One fold is far worse than the others, by more than chance or its own difficulty allows."""
    if len(result.folds) < 4 or result.scoring in ("auc", "concordance", "error"):
        return []
    scores = np.array([fold.score for fold in result.folds])
    losses = (
        1 - scores if result.scoring == "r2" else scores ** (2 if result.scoring == "rmse" else 1)
    )
    sizes = np.array([len(fold.predictions) for fold in result.folds])
    worst = int(np.nan_to_num(losses).argmax())
    others = np.delete(np.nan_to_num(losses), worst).mean()
    # Small folds vary more by chance.
    if not losses[worst] > (4 + 30 / sizes[worst]) * others > 0:
        return []
    message = (
        f"Fold {worst} has {losses[worst] / others:.0f} times the loss of the others, so the score "
        f"rests on a few rows. Look for outliers or an unusual batch in folds[{worst}].test."
    )
    return [Diagnostic("unstable_folds", message)]


def _few_groups(data: Data, cv: Any) -> list[Diagnostic]:
    asked = (
        _folds.DEFAULT_FOLDS if cv is None else int(cv) if isinstance(cv, numbers.Integral) else 0
    )
    if data.groups is None or (count := int(data.groups.max()) + 1) >= max(asked, _FEW_GROUPS):
        return []
    message = (
        f"There are only {count} groups, so the score rests on {count} independent units. Expect "
        "it to change with new groups, and collect more if you can."
    )
    return [Diagnostic("few_groups", message)]


def _tuning_split(data: Data, tuning: Sequence[Splits]) -> list[Diagnostic]:
    for splits in tuning:
        if flaw := _folds.find_flaw(data, splits):
            message = (
                f"A tuning split {flaw}, so the penalty may be too weak. Leave the model's cv as "
                "None, or give a count, to get folds that respect groups and time."
            )
            return [Diagnostic("tuning_split", message)]
    return []


def _uneven_coverage(data: Data, outer: Sequence[Splits]) -> list[Diagnostic]:
    """Time-ordered folds and a single split leave rows untested by design."""
    splits = outer[0]
    if splits.is_partition:
        return []
    counts = np.bincount(
        [cell for _, test in splits.pairs for cell in test], minlength=splits.cells
    )[splits.labels]
    never, often = int((counts == 0).sum()), int((counts > 1).sum())
    if not often and (not never or data.time is not None or len(splits) == 1):
        return []
    message = (
        f"{never} rows are never held out and {often} more than once, so the score weighs rows "
        "unevenly. Use folds that partition the rows, with repeats if you want more splits."
    )
    return [Diagnostic("uneven_coverage", message)]


def _tallies(codes: Any, kinds: int, splits: Splits) -> Iterator[tuple[Any, Any]]:
    """How many rows of each kind each split has in training, and in testing."""
    table = np.bincount(
        splits.labels.astype(np.intp) * kinds + codes, minlength=splits.cells * kinds
    ).reshape(-1, kinds)
    total = table.sum(axis=0)
    for left_out, test in splits.pairs:
        yield total - table[list(left_out)].sum(axis=0), table[list(test)].sum(axis=0)


def _missing_class(data: Data, every: Sequence[Splits]) -> list[Diagnostic]:
    if data.classes is None or (codes := data.strata) is None:
        return []
    for splits in every:
        for train, test in _tallies(codes, len(data.classes), splits):
            # A fold with fewer rows than there are classes cannot hold them all.
            if not train.all() or (not test.all() and test.sum() >= 2 * len(test)):
                k, side = (
                    (test.argmin(), "validation fold")
                    if train.all()
                    else (train.argmin(), "training set")
                )
                message = (
                    f"Class {data.classes.tolist()[k]!r}, with {(codes == k).sum()} rows, is absent "
                    f"from a {side}, so its scores are unreliable. Use fewer folds, merge rare "
                    "classes, or collect more rows."
                )
                return [Diagnostic("missing_class", message)]
    return []


def _unseen_level(data: Data, outer: Sequence[Splits]) -> list[Diagnostic]:
    if data.table is None or data.table.names is None:
        return []
    found = []
    for j, (levels, codes) in data.table.categories.items():
        unseen = np.any(
            [(train == 0) & (test > 0) for train, test in _tallies(codes, len(levels), outer[0])],
            axis=0,
        )
        if unseen.any():
            found.append((data.table.names[j], levels[unseen.argmax()]))
    if not found:
        return []
    message = (
        f"Held-out rows have levels that their training set lacks, in {len(found)} "
        f"column{'s' * (len(found) > 1)}, such as {found[0][1] or 'missing'!r} in {found[0][0]!r}. They are "
        "encoded as all zeros. Merge rare levels if that matters."
    )
    return [Diagnostic("unseen_level", message)]


def _duplicate_rows(
    duplicates: Duplicates, every: Sequence[Splits], target: int
) -> list[Diagnostic]:
    if not (count := duplicates.across(every[0], target)):
        return []
    message = (
        f"{count} held-out rows have an exact copy among their training rows, which flatters the "
        "score. Drop the copies, or give them one label in groups."
    )
    return [Diagnostic("duplicate_rows", message)]
