"""Scores of tuned models on rows that they never saw: fold by fold, or pooled over the folds."""

import itertools
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from nestnet._common.types import Cells, Floats, Positions
from nestnet._engine.calibration import calibration_intercept, calibration_slope
from nestnet._engine.dispatch import Engine, predict_rows
from nestnet._families.confusion import by_chance
from nestnet._families.fold_scores import HeldOut, statistics
from nestnet._families.metrics import Metric, custom_losses
from nestnet._families.pooling import fold_counts, weigh_tables
from nestnet._folds.splits import Splits
from nestnet._inputs.data import Data
from nestnet._inputs.options import Options
from nestnet._tuning.refit import Tuned

#: The position of the baseline among a fold's models, after the tuned one.
_BASELINE = 1


class FoldPredictions(NamedTuple):
    """A fold's rows, with models × outputs × rows without offsets, and each model's threshold."""

    rows: Positions
    eta: Floats
    thresholds: Sequence[float]
    #: Whether the model after the tuned one is the baseline.
    has_baseline: bool = True


def predict_outcomes(
    engine: Engine,
    jobs: Sequence[tuple[Sequence[Tuned], Positions]],
    unseen: dict[str, str | None] | None = None,
) -> Iterator[Floats]:
    """For a run's outcomes and some rows: targets × models × outputs × rows, without offsets.

    The models are the tuned one, the baseline and, if some target has it, that of the unpenalised
    columns. For the other targets the baseline stands in. `unseen` is as for `predict_rows`.
    """
    paths = [([each.model.path for each in tuned], rows) for tuned, rows in jobs]
    for (tuned, rows), chosen in zip(jobs, predict_rows(engine, paths, unseen), strict=True):
        forced = {k: each.unpenalised for k, each in enumerate(tuned) if each.unpenalised}
        levels = np.array([each.model.baseline(engine.options.fit_intercept) for each in tuned])
        eta = np.empty((len(tuned), 2 + bool(forced), *chosen.shape[1:]))
        eta[:, 0], eta[:, 1:] = chosen, levels[:, None, :, None]
        if forced:
            (eta[[*forced], 2],) = predict_rows(engine, [([*forced.values()], rows)])
        yield eta


def scored_rows(data: Data, splits: Splits, left_out: Cells, test: Positions) -> Positions:
    """The rows that score a fold: its test rows, then any training rows that a metric needs."""
    if data.family.needs_training_rows("deviance"):
        return np.concatenate([test, splits.rows_without(left_out)])
    return test


def has_row_losses(data: Data, metric: Metric) -> bool:
    return not (metric.whole_fold or data.family.needs_training_rows(metric.base))


class Scorer:
    """Scores one target. Each `eta` is models × outputs × rows, without offsets."""

    def __init__(
        self, data: Data, options: Options, metrics: Sequence[Metric], target: int
    ) -> None:
        self._data, self._options, self._metrics, self._target = data, options, metrics, target
        self._outcomes = data.outcomes()
        self._bases = list(dict.fromkeys(metric.base for metric in metrics if metric.base))
        # The core's scores come first, and the others after them.
        custom = itertools.count(len(self._bases))
        self._order = [self._bases.index(m.base) if m.base else next(custom) for m in metrics]

    def scores(self, rows: Positions, tested: int, eta: Floats) -> Floats:
        """The base of each metric, as models × metrics. The first `tested` rows are held out.

        A metric that is pooled over all the folds is left as NaN.
        """
        codes, target = rows.astype(np.uint32), self._target
        scores = self._outcomes.score(codes, eta, self._bases, target=target, tested=tested)
        for metric in self._metrics:
            if metric.base is None:
                values = self._in_python(metric, rows[:tested], eta[..., :tested])
                scores = np.column_stack([scores, values])
        return scores.take(self._order, 1)

    def _in_python(self, metric: Metric, rows: Positions, eta: Floats) -> Floats:
        if metric.pooled:
            return np.full(len(eta), np.nan)
        data, fold = self._data, self._data.held_out(rows, self._target)
        return np.asarray(statistics(metric, fold, data.with_offset(rows, eta), data.decision)[0])

    def row_losses(self, metric: Metric, rows: Positions, eta: Floats) -> Floats:
        """Each row's loss under the metric's base, as models × rows."""
        data, target = self._data, self._target
        if metric.loss is None:
            codes = rows.astype(np.uint32)
            return self._outcomes.row_losses(codes, eta, str(metric.base), target=target)
        y = data.response.observed(rows, target)
        predictions = (data.predictions(rows, each) for each in eta)
        return np.array([custom_losses(metric.loss, y, each) for each in predictions])

    def all_scores(self, fold: FoldPredictions) -> Floats:
        """`scores` for a lone fold, with those that are pooled."""
        scores = self.scores(fold.rows, len(fold.rows), fold.eta)
        for at, metric in enumerate(self._metrics):
            if metric.pooled:
                scores[:, at] = self.pooled(metric, [fold])
        return scores

    def pooled(self, metric: Metric, folds: Sequence[FoldPredictions]) -> Floats:
        """Each model's score, taken once over the held-out rows of all the folds."""
        totals = self._data.totals(fold.rows for fold in folds)
        counts = fold_counts(totals, self._options.weighting)
        if metric.of_table is None:
            return self._calibration(metric, folds, counts / np.where(totals > 0, totals, 1.0))
        return metric.of_table(weigh_tables(self.tables(metric, folds, counts), counts).sum(axis=0))

    def tables(self, metric: Metric, folds: Sequence[FoldPredictions], counts: Floats) -> Floats:
        """For a score of labels, folds × outcomes × models. Each fold `counts` for so much."""
        data, tables = self._data, []
        for rows, eta, thresholds, _ in folds:
            fold, eta = data.held_out(rows), data.with_offset(rows, eta)
            tables.append(statistics(metric, fold, eta, data.decision, thresholds[: len(eta)]))
        found = np.array(tables)
        has_baseline = folds[0].has_baseline and found.shape[-1] > _BASELINE
        # A model with no predictors gives all rows one label, whichever its threshold implies.
        # Labels drawn at random as often as the tuned model's show what its scores are worth.
        if has_baseline and data.offset is None and metric.greater_is_better and counts.any():
            tuned = np.average(found[counts > 0, :, :1], axis=0, weights=counts[counts > 0])
            found[..., [_BASELINE]] = by_chance(found[..., :1], tuned)
        return found

    def _calibration(
        self, metric: Metric, folds: Sequence[FoldPredictions], scales: Floats
    ) -> Floats:
        """`scales` has the factor of the weights in each fold."""
        data, options, target = self._data, self._options, self._target
        rows = np.concatenate([fold.rows for fold in folds])
        sizes = [len(fold.rows) for fold in folds]
        weights = data.weight_of(rows) * scales.repeat(sizes)
        if not (used := weights > 0).any():
            return np.full(len(folds[0].eta), np.nan)
        held_out = HeldOut(data.response, rows[used], weights[used], target)
        offset = None if data.offset is None else data.offset.take(held_out.rows, 1)
        etas = np.concatenate([fold.eta[:, 0] for fold in folds], axis=1)[:, used]
        if metric.name == "calibration_intercept":
            return np.array([calibration_intercept(options, held_out, eta, offset) for eta in etas])
        # Models with no predictors differ between folds only by their intercepts, so have no slope.
        flat = np.all([(fold.eta == fold.eta[..., :1]).all(axis=(1, 2)) for fold in folds], axis=0)
        slopes = np.full(len(etas), np.nan)
        for model, eta in enumerate(etas):
            is_baseline = model == _BASELINE and folds[0].has_baseline
            if not (is_baseline or (flat[model] and max(sizes) > 1)):
                slopes[model] = calibration_slope(options, held_out, eta, offset)
        return slopes
