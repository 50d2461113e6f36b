"""Signs that a result deserves less trust, each with what to do about it.

A check returns its message, or None if all is well.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from . import _fold_checks, _held_out, _level_checks, _outliers, _score_checks
from ._arguments import warn_caller
from ._duplicates import Duplicates
from ._engine import Engine
from ._folds import Plan
from ._layout import listed
from ._offset_check import offset_scale
from ._options import Options
from ._path import Path
from ._raw_columns import RawColumns
from ._splits import Splits
from ._suspects import suspect_column
from ._tuning import Tuned
from ._types import Floats, Positions

if TYPE_CHECKING:
    from ._assessment import Assessment

#: The codes that mean "this number may be wrong", and so raise a warning.
_WARNED = (
    "tuning_split",
    "duplicate_rows",
    "separation",
    "suspect_column",
    "outlier",
    "offset_scale",
)
#: The most different messages of one code in a warning. Thousands of targets may each have one.
_MOST_MESSAGES = 10


class DiagnosticWarning(UserWarning):
    """A model or its score may be wrong. Each line is one `Diagnostic`, starting with its code."""


@dataclass(frozen=True)
class Diagnostic:
    """A `code` for programs, and a `message` that says what was seen and what to do."""

    code: str
    message: str

    def __str__(self) -> str:
        return f"{self.code}: {self.message}"


def _found(**messages: str | None) -> list[Diagnostic]:
    return [Diagnostic(code, message) for code, message in messages.items() if message]


def warn(diagnostics: Sequence[Diagnostic]) -> None:
    """Raises at most one `ConvergenceWarning` and one `DiagnosticWarning`, at the user's line."""
    if missed := [found for found in diagnostics if found.code == "not_converged"]:
        warn_caller(missed[0].message, ConvergenceWarning)
    lines = []
    for code in _WARNED:
        distinct = dict.fromkeys(str(found) for found in diagnostics if found.code == code)
        lines += list(distinct)[:_MOST_MESSAGES]
        if (more := len(distinct) - _MOST_MESSAGES) > 0:
            lines.append(f"{code}: {more:,} more are in the diagnostics of each result.")
    if lines:
        warn_caller("\n".join(lines), DiagnosticWarning)


def not_converged(excess: float) -> list[Diagnostic]:
    """`excess` is the worst violation of the optimality conditions, as a multiple of its limit."""
    if excess <= 1 + 1e-9:
        return []
    return _found(
        not_converged=f"A fit did not converge: it missed its accuracy by a factor of {excess:.3g}."
        " Raise max_iter or tol, leave out the smallest lambdas, or standardize the columns."
    )


def _separation(names: Sequence[str], options: Options) -> str | None:
    if not names:
        return None
    outcome = "they were given a weak ridge penalty there, and their size is arbitrary"
    if options.lambdas is not None and not options.lambdas.all():
        outcome = "their size is arbitrary, and at a lambda of 0 nothing limits it"
    return (
        f"In a training set, no finite coefficient is best for {listed(names)}, as when a level "
        f"has no events or only one class. Such coefficients mean little: {outcome}. Merge rare "
        "levels, or penalise those columns."
    )


def of_choice(tuned: Tuned, options: Options) -> list[Diagnostic]:
    """What the tuning of one model shows."""
    null = _score_checks.null_choice(tuned, options)
    return not_converged(tuned.excess) + _found(
        no_signal=null,
        grid_edge=None if null else _score_checks.grid_edge(tuned),
        separation=_separation(tuned.separated, options),
    )


def _of_data(
    engine: Engine,
    raw: RawColumns,
    model: Path,
    target: int = 0,
    tuned: Tuned | None = None,
    splits: Splits | None = None,
    ruined: Sequence[Positions] = (),
) -> list[Diagnostic]:
    """Faults of X, y and the offset. `ruined` has the rows of outer `splits` that scored badly."""
    scale = tuned.description.scale if tuned is not None and engine.options.standardize else None

    etas: list[Floats] = []

    def predict() -> Floats:
        if not etas:
            etas.extend(_held_out.linear_predictors(engine, [([model[-1:]], raw.rows)])[0])
        return etas[0]

    # What overflows or is missing compares as False, and so is no finding.
    with np.errstate(all="ignore"):
        if tuned is not None:
            ruined = [*ruined, *_outliers.ruined_in_tuning(tuned.curve, tuned.splits, model.family)]
        return _found(
            suspect_column=suspect_column(raw, model, target, splits),
            outlier=_outliers.outlier(raw, model, scale, target, ruined, predict),
            offset_scale=offset_scale(raw.data, raw.rows, target, predict),
        )


def of_path(engine: Engine, path: Path) -> list[Diagnostic]:
    return [
        *not_converged(path.violation.max() / engine.options.tol),
        *_found(separation=_separation(engine.separated, engine.options)),
        *_of_data(engine, RawColumns(engine.data), path),
    ]


def of_fit(engine: Engine, tuned: Tuned) -> list[Diagnostic]:
    data, options = engine.data, engine.options
    found = of_choice(tuned, options)
    found += _of_data(engine, RawColumns(data), tuned.model, 0, tuned, tuned.splits)
    if tuned.curve is None:
        return found
    return found + _found(
        duplicate_rows=Duplicates(engine).check(tuned.splits, 0),
        **_fold_checks.of_tuning(data, options, tuned.splits),
    )


class Checks:
    """The checks of a nested run. Those that do not depend on the target are made once."""

    def __init__(self, engine: Engine, plan: Plan) -> None:
        self._engine, self._outer = engine, plan.outer[0]
        self._raw, self._duplicates = RawColumns(engine.data), Duplicates(engine)
        self._of_design = _found(
            **_fold_checks.of_plan(engine.data, engine.options, plan),
            unseen_level=_level_checks.unseen_level(engine, self._outer),
        )

    def of_assessment(
        self, result: "Assessment", runs: Sequence[Tuned], weights: Floats, target: int
    ) -> list[Diagnostic]:
        """`runs` are the target's, the final one last. `weights` is what each fold counts for."""
        engine, outer, final = self._engine, self._outer, runs[-1]
        null = _message(result.model, "no_signal") or _score_checks.no_gain(result, weights, final)
        separated = dict.fromkeys(name for run in runs for name in run.separated)
        ruined = _outliers.ruined_in_testing(result, outer, engine.data.family)
        return [
            *not_converged(float(np.max([run.excess for run in runs]))),
            *_found(
                no_signal=null,
                grid_edge=None if null else _grid_edge(result),
                separation=_separation(list(separated), engine.options),
                unstable_folds=_score_checks.unstable_folds(result),
                duplicate_rows=self._duplicates.check(outer, target),
            ),
            *_of_data(engine, self._raw, final.model, target, final, outer, ruined),
            *self._of_design,
        ]


def _message(model: Any, code: str) -> str | None:
    return next((own.message for own in model.diagnostics_ if own.code == code), None)


def _grid_edge(result: "Assessment") -> str | None:
    """An end of the grid matters if the final model chose it, or if most folds did."""
    final, folds = _message(result.model, "grid_edge"), result.folds
    edges = [edge for fold in folds if (edge := _message(fold.model, "grid_edge"))]
    if final or 2 * len(edges) <= len(folds):
        return final
    return f"{edges[0]} Tuning ended at an edge in {len(edges)} of {len(folds)} folds."
