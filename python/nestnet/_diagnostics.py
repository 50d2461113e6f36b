"""Signs that a result deserves less trust, each with what to do about it.

A check returns its message, or None if all is well.
"""

import inspect
import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from sklearn.exceptions import ConvergenceWarning

from . import _fold_checks, _level_checks, _score_checks
from ._duplicates import Duplicates
from ._engine import Engine
from ._folds import Plan
from ._tuning import Tuned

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
        warnings.warn(missed[0].message, ConvergenceWarning, stacklevel=_user_level())
    lines = []
    for code in _WARNED:
        distinct = dict.fromkeys(str(found) for found in diagnostics if found.code == code)
        lines += list(distinct)[:_MOST_MESSAGES]
        if (more := len(distinct) - _MOST_MESSAGES) > 0:
            lines.append(f"{code}: {more:,} more are in the diagnostics of each result.")
    if lines:
        warnings.warn("\n".join(lines), DiagnosticWarning, stacklevel=_user_level())


def _user_level() -> int:
    """The `stacklevel`, for this function's caller, of the nearest frame outside the package."""
    level, frame = 0, inspect.currentframe()
    while frame is not None and frame.f_globals.get("__name__", "").startswith("nestnet."):
        level, frame = level + 1, frame.f_back
    return level


def not_converged(excess: float) -> list[Diagnostic]:
    """`excess` is the worst violation of the optimality conditions, as a multiple of its limit."""
    if excess <= 1 + 1e-9:
        return []
    return _found(
        not_converged=f"A fit did not converge: it missed its accuracy by a factor of {excess:.3g}."
        " Raise max_iter or tol, leave out the smallest lambdas, or standardize the columns."
    )


def of_choice(tuned: Tuned, penalty_factor: Any = None) -> list[Diagnostic]:
    """What the tuning of one model shows."""
    null = _score_checks.null_choice(tuned, penalty_factor)
    edge = None if null else _score_checks.grid_edge(tuned)
    return not_converged(tuned.excess) + _found(no_signal=null, grid_edge=edge)


def of_fit(engine: Engine, tuned: Tuned) -> list[Diagnostic]:
    data, options = engine.data, engine.options
    found = of_choice(tuned, options.penalty_factor)
    if tuned.curve is None:
        return found
    return found + _found(
        duplicate_rows=Duplicates(engine).check(tuned.splits, 0),
        **_fold_checks.of_tuning(data, options, tuned.splits),
    )


class Checks:
    """The checks of a nested run. Those that do not depend on the target are made once."""

    def __init__(self, engine: Engine, plan: Plan) -> None:
        self._outer = plan.outer[0]
        self._duplicates = Duplicates(engine)
        self._of_design = _found(
            **_fold_checks.of_plan(engine.data, engine.options, plan),
            unseen_level=_level_checks.unseen_level(engine, self._outer),
        )

    def of_assessment(self, result: "Assessment", excess: float, target: int) -> list[Diagnostic]:
        """`excess` is the worst of any fit, as in `not_converged`."""
        null = _message(result.model, "no_signal") or _score_checks.no_gain(result)
        return [
            *not_converged(excess),
            *_found(
                no_signal=null,
                grid_edge=None if null else _grid_edge(result),
                unstable_folds=_score_checks.unstable_folds(result),
                duplicate_rows=self._duplicates.check(self._outer, target),
            ),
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
