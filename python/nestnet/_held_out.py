"""Predictions and scores of tuned models on rows that they never saw."""

from collections.abc import Sequence

import numpy as np

from . import _core, _metrics, _response
from ._data import Data
from ._encoding import Encoding
from ._engine import BATCH, Engine, Task
from ._features import core_settings
from ._metrics import Metric
from ._path import Path, Prediction, blend, core_form
from ._splits import Splits
from ._table import core_matrix
from ._types import Floats, Positions


def linear_predictors(
    engine: Engine, jobs: Sequence[tuple[Sequence[Path], Positions]]
) -> list[Floats]:
    """For each (models of one training set, rows): models × outputs × rows, without offsets."""
    options, calls, counts = engine.options, [], []
    results: list[Floats] = []
    for models, rows in jobs:
        if engine.source.fixed is not None:
            matrix, positions = engine.source.fixed.matrix, rows.astype(np.uint32)
        else:
            matrix = _encoded(engine, models[0].encoding, rows)
            positions = np.arange(len(rows), dtype=np.uint32)
        forms = [core_form(model) for model in models]
        first = forms[0]
        if len(forms) > 1 and all(np.array_equal(form.columns, first.columns) for form in forms):
            # Models on the same columns share one pass over the rows.
            levels = np.concatenate([form.levels for form in forms])
            values = np.concatenate([form.values for form in forms])
            forms = [_core.Coefficients(first.columns, first.center, first.fill, levels, values)]
        calls += [Prediction(matrix, positions, form) for form in forms]
        counts.append(len(forms))
    etas = iter(_core.predict(calls, options.threads))
    for count in counts:
        results.append(
            next(etas) if count == 1 else np.concatenate([next(etas) for _ in range(count)])
        )
    return results


def _encoded(engine: Engine, encoding: Encoding, rows: Positions) -> _core.Matrix:
    data, options = engine.data, engine.options
    if data.table is None:
        table = encoding.read(data.raw(rows), options.name)
        for name, levels in table.unseen(encoding.levels).items():
            engine.source.unseen.setdefault(name, levels[0])
        return encoding.encode(table, options.threads)
    return core_matrix(data.table.take(rows).encode(encoding.levels))


def intercepts(engine: Engine, outer: Sequence[Splits]) -> list[Floats]:
    """For each split, the intercept-only model of each target: targets × outputs.

    It is fitted without class weights, as it is scored.
    """
    data, options = engine.data, engine.options
    settings = core_settings(data, options, []) | {
        "intercept": True,
        "convention": "glmnet",
        "relax": (),
        "balanced": False,
        "class_weight": None,
    }
    nothing, penalty = _core.Matrix.dense(np.empty((data.rows, 0))), np.zeros(1)
    requests = [
        _core.Request(target=target, l1_ratio=1.0, lambdas=penalty, tol=options.tol)
        for target in range(data.targets)
    ]
    tasks, levels = [], []
    for splits in outer:
        problem = _core.Problem(nothing, data.outcomes(), splits.labels, settings)
        tasks += [
            Task(problem, left_out, [], requests, True, False) for left_out, _ in splits.pairs
        ]
    for first in range(0, len(tasks), BATCH):
        for report in _core.run(tasks[first : first + BATCH], options.threads, engine.lanes, None):
            levels.append(
                np.concatenate([blend(fit.legs[0].models, None).levels for fit in report.fits])
            )
    return levels


def predictions(data: Data, rows: Positions, eta: Floats) -> Floats:
    """From outputs × rows without offsets, predictions as users get them."""
    return _response.mean(data.family, eta if data.offset is None else eta + data.offset[:, rows])


def row_losses(data: Data, metric: Metric, target: int, rows: Positions, eta: Floats) -> Floats:
    """Each row's loss under the metric's base, for models × outputs × rows."""
    if metric.loss is None:
        return data.outcomes().row_losses(
            rows.astype(np.uint32), eta, str(metric.base), target=target
        )
    y = data.observed(rows, target)
    return np.array(
        [_metrics.custom_losses(metric.loss, y, predictions(data, rows, own)) for own in eta]
    )


def scored_rows(
    data: Data, splits: Splits, left_out: tuple[int, ...], test: Positions
) -> Positions:
    """The rows that score a fold: its test rows, and for Cox its training rows after them."""
    return np.r_[test, np.flatnonzero(~splits.mask(left_out))] if data.family == "cox" else test


def fold_scores(
    data: Data, metrics: Sequence[Metric], target: int, rows: Positions, tested: int, eta: Floats
) -> Floats:
    """The base of each metric on a fold, as models × metrics.

    `eta` is models × outputs × `rows`, the `scored_rows`, whose first `tested` are held out.
    """
    bases = list(dict.fromkeys(metric.base for metric in metrics if metric.base))
    scores = data.outcomes().score(rows.astype(np.uint32), eta, bases, target=target, tested=tested)
    columns = dict(zip(bases, scores.T, strict=True))

    def custom(metric: Metric) -> Floats:
        losses = row_losses(data, metric, target, rows[:tested], eta[..., :tested])
        return _metrics.average(losses, data.weight_of(rows[:tested]))

    return np.array([columns[m.base] if m.base else custom(m) for m in metrics]).T
