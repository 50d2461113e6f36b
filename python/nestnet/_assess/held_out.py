"""Scores of tuned models on rows that they never saw."""

import itertools
from collections.abc import Sequence

import numpy as np

from nestnet._common.types import Cells, Floats, Positions
from nestnet._families.fold_scores import HeldOut, statistics
from nestnet._families.metrics import Metric, custom_losses
from nestnet._folds.splits import Splits
from nestnet._inputs.data import Data


def scored_rows(data: Data, splits: Splits, left_out: Cells, test: Positions) -> Positions:
    """The rows that score a fold: its test rows, then any training rows that a metric needs."""
    if data.family.needs_training_rows("deviance"):
        return np.concatenate([test, splits.rows_without(left_out)])
    return test


class HeldOutScorer:
    """Scores one target. Each `eta` is models × outputs × rows, without offsets."""

    def __init__(self, data: Data, metrics: Sequence[Metric], target: int) -> None:
        self._data, self._metrics, self._target = data, metrics, target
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
        data = self._data
        weights = None if data.weights is None else data.weights[rows]
        fold = HeldOut(data.response, rows, weights, self._target)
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
