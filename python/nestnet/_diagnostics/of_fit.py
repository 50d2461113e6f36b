"""The checks of a path, a choice and a fit."""

from collections.abc import Callable, Sequence
from functools import cache

import numpy as np

from nestnet._common.types import Floats, Positions
from nestnet._diagnostics.choice import grid_edge, null_choice
from nestnet._diagnostics.diagnostic import Diagnostic, findings
from nestnet._diagnostics.duplicates import Duplicates
from nestnet._diagnostics.folds import check_tuning_folds
from nestnet._diagnostics.offsets import offset_scale
from nestnet._diagnostics.outliers import outlier, ruined_in_tuning
from nestnet._diagnostics.raw_columns import RawColumns
from nestnet._diagnostics.suspects import suspect_column
from nestnet._display.layout import listed
from nestnet._engine.dispatch import Engine, predict_rows
from nestnet._folds.splits import Splits
from nestnet._inputs.options import Options
from nestnet._model.path import Path
from nestnet._tuning.refit import Tuned


def not_converged(kkt_ratio: float) -> list[Diagnostic]:
    """`kkt_ratio` is the worst violation of the optimality conditions, over its limit."""
    if kkt_ratio <= 1 + 1e-9:
        return []
    return findings(
        not_converged=f"A fit did not converge: it missed its accuracy by a factor of "
        f"{kkt_ratio:.3g}. Raise max_iter or tol, leave out the smallest lambdas, or standardize "
        "the columns."
    )


def separation(names: Sequence[str], options: Options) -> str | None:
    if not names:
        return None
    outcome = "they were given a weak ridge penalty there, and their size is arbitrary"
    if (lambdas := options.candidates.lambdas) is not None and not lambdas.all():
        outcome = "their size is arbitrary, and at a lambda of 0 nothing limits it"
    relaxes = any(relax not in (None, 1) for relax in options.candidates.relax)
    return (
        f"In a training set, no finite coefficient is best for {listed(names)}, as when a level "
        f"has no events or only one class. Such coefficients mean little: {outcome}. Merge rare "
        f"levels, or penalise those columns{' and leave out relax' if relaxes else ''}."
    )


def check_choice(tuned: Tuned, options: Options) -> list[Diagnostic]:
    """What the tuning of one model shows."""
    null = null_choice(tuned, options)
    return not_converged(tuned.kkt_ratio) + findings(
        no_signal=null,
        grid_edge=None if null else grid_edge(tuned),
        separation=separation(tuned.separated, options),
        threshold=tuned.threshold_fault,
    )


def predictor(engine: Engine, path: Path, rows: Positions) -> Callable[[], Floats]:
    """The last model's linear predictors, which are found only if a check calls for them."""
    return cache(lambda: predict_rows(engine, [([path[-1:]], rows)])[0][0])


def check_data(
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
    predict = predictor(engine, model, raw.rows)
    # What overflows or is missing compares as False, and so is no finding.
    with np.errstate(all="ignore"):
        if tuned is not None:
            ruined = [*ruined, *ruined_in_tuning(tuned.curve, tuned.splits, raw.data.family)]
        return findings(
            suspect_column=suspect_column(raw, model, target, splits),
            outlier=outlier(raw, model, scale, target, ruined, predict),
            offset_scale=offset_scale(raw.data, raw.rows, target, predict),
        )


def check_path(engine: Engine, path: Path, separated: Sequence[str]) -> list[Diagnostic]:
    return [
        *not_converged(path.violation.max() / engine.options.tol),
        *findings(separation=separation(separated, engine.options)),
        *check_data(engine, RawColumns(engine.data), path),
    ]


def check_fits(engine: Engine, outcomes: Sequence[Tuned]) -> list[list[Diagnostic]]:
    """For each target's outcome of one tuning run."""
    data, options, splits = engine.data, engine.options, outcomes[0].splits
    raw = RawColumns(data)
    found = [
        check_choice(tuned, options) + check_data(engine, raw, tuned.model.path, k, tuned, splits)
        for k, tuned in enumerate(outcomes)
    ]
    if outcomes[0].curve is None:
        return found
    duplicates, design = Duplicates(engine), check_tuning_folds(data, options, splits)
    return [
        each + findings(duplicate_rows=duplicates.check(splits, k)) + design
        for k, each in enumerate(found)
    ]
