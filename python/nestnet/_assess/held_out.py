"""Scores of tuned models on rows that they never saw."""

from collections.abc import Sequence

import numpy as np

from nestnet._common.types import Cells, Floats, Positions
from nestnet._families.metrics import Metric, custom_losses, weighted_mean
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

    def scores(self, rows: Positions, tested: int, eta: Floats) -> Floats:
        """The base of each metric, as models × metrics. The first `tested` rows are held out."""
        scores = self._outcomes.score(
            rows.astype(np.uint32), eta, self._bases, target=self._target, tested=tested
        )
        columns = dict(zip(self._bases, scores.T, strict=True))

        def custom(metric: Metric) -> Floats:
            losses = self.row_losses(metric, rows[:tested], eta[..., :tested])
            return weighted_mean(losses, self._data.weight_of(rows[:tested]))

        return np.array([columns[m.base] if m.base else custom(m) for m in self._metrics]).T

    def row_losses(self, metric: Metric, rows: Positions, eta: Floats) -> Floats:
        """Each row's loss under the metric's base, as models × rows."""
        data, target = self._data, self._target
        if metric.loss is None:
            return self._outcomes.row_losses(
                rows.astype(np.uint32), eta, str(metric.base), target=target
            )
        y = data.response.observed(rows, target)
        return np.array(
            [custom_losses(metric.loss, y, data.predictions(rows, each)) for each in eta]
        )
