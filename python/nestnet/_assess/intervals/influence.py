"""One repeat's scores on each fold, and each unit's part in their error."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from nestnet._assess.horizons import horizon_names, score_horizons
from nestnet._assess.scoring import FoldPredictions, Scorer, has_row_losses
from nestnet._assess.units import Units
from nestnet._common.types import Floats, Positions
from nestnet._families.horizon_scores import training_censoring
from nestnet._families.metrics import Metric
from nestnet._families.survival import Survival
from nestnet._inputs.data import Data
from nestnet._inputs.options import Options
from nestnet._tuning.refit import Tuned

#: A list of `Tested` begins with the run that left out each fold alone, in order.
FOLDS = 5


class Tested(NamedTuple):
    """One target's model, on a fold that it left out."""

    tuned: Tuned
    #: The other fold that it left out, or `fold` again.
    other: int
    fold: int
    #: The rows that score it, of which the first `held_out` are the fold's.
    rows: Positions
    held_out: int
    #: models × outputs × `rows`: the tuned model, and the one that its gain is measured from.
    eta: Floats


class Repeat(NamedTuple):
    """One repeat's part of the `Evidence` for each model."""

    #: models × j × k, and models × units or blocks.
    scores: Floats
    influence: Floats
    signed: bool = False


#: Gives models × metrics on a fold, from some ascending positions among the rows that score it.
_FoldScores = Callable[[Positions], Floats]


def key(metric: Metric) -> str:
    """Metrics that are made from the same mean share their evidence."""
    return metric.name if metric.whole_fold or metric.base is None else metric.base


class Influence:
    """Measures one target's `tested` models in one repeat. `blocks` has each row's."""

    def __init__(self, data: Data, units: Units, blocks: Positions, tested: list[Tested]) -> None:
        self._data, self._units, self._blocks, self._tested = data, units, blocks, tested

    def of_metrics(
        self, options: Options, metrics: Sequence[Metric], target: int, unpenalised: bool
    ) -> dict[str, Repeat]:
        """By `key`. The second model is the baseline, or that of the `unpenalised` columns."""
        whole = [m for m in metrics if not (m.pooled or has_row_losses(self._data, m))]
        scorer, parts = Scorer(self._data, options, whole, target), {}
        for metric in metrics:
            if metric.pooled:
                parts[key(metric)] = self._of_pooled(scorer, metric, unpenalised)
            elif metric not in whole:
                parts[key(metric)] = self._of_losses(scorer, metric)

        def score(each: Tested, kept: Positions) -> Floats:
            held_out = int(np.searchsorted(kept, each.held_out))
            return scorer.scores(each.rows[kept], held_out, each.eta.take(kept, -1))

        if whole:
            found = self._of_folds([partial(score, each) for each in self._tested])
            parts |= zip(map(key, whole), found, strict=True)
        return parts

    def of_horizons(self, horizons: Sequence[float]) -> dict[str, Repeat]:
        """These are for the tuned model alone."""
        scorers = [_at_horizons(self._data, each, horizons) for each in self._tested]
        return dict(zip(horizon_names(horizons), self._of_folds(scorers), strict=True))

    def _of_losses(self, scorer: Scorer, metric: Metric) -> Repeat:
        """For a mean of each row's loss."""
        units, scores, rows, losses = self._units, np.empty((2, FOLDS, FOLDS)), [], []
        for each in self._tested:
            rows.append(each.rows[: each.held_out])
            losses.append(
                scorer.row_losses(metric, rows[-1], each.eta[..., : each.held_out].copy())
            )
            scores[:, each.other, each.fold] = units.mean(losses[-1], rows[-1])
        held_out, order = np.hstack(losses[:FOLDS]), np.concatenate(rows[:FOLDS])
        influence = np.array([units.influence(each, order) for each in held_out])
        return Repeat(scores, influence, bool(held_out.min() < 0))

    def _of_folds(self, scorers: list[_FoldScores]) -> list[Repeat]:
        """For each of some means of whole folds' scores, from a scorer of each `Tested`."""
        units, blocks, tested = self._units, self._blocks, self._tested
        whole = [
            score(np.arange(len(each.rows))) for each, score in zip(tested, scorers, strict=True)
        ]
        scores = np.empty((*whole[0].shape, FOLDS, FOLDS))
        for each, values in zip(tested, whole, strict=True):
            scores[..., each.other, each.fold] = values
        count = int(blocks.max()) + 1
        sums, totals = np.zeros((2, *whole[0].shape, count))
        for each, score in zip(tested[:FOLDS], scorers, strict=False):
            by_row = blocks[each.rows]
            for block in range(count):
                kept = np.flatnonzero(by_row != block)
                if weight := units.weights[each.rows[kept[kept < each.held_out]]].sum():
                    values = score(kept)
                    sums[..., block] += weight * np.where(np.isnan(values), 0, values)
                    totals[..., block] += weight * ~np.isnan(values)
        influence = _jackknife(sums / totals)
        return [Repeat(scores[:, at], influence[:, at]) for at in range(scores.shape[1])]

    def _of_pooled(self, scorer: Scorer, metric: Metric, unpenalised: bool) -> Repeat:
        """For a score that is taken once over all the folds."""
        blocks, tested = self._blocks, self._tested

        def predicted(each: Tested, deleted: int = -1) -> FoldPredictions:
            kept = np.flatnonzero(blocks[each.rows[: each.held_out]] != deleted)
            thresholds = each.tuned.thresholds[:: 1 + unpenalised]
            return FoldPredictions(
                each.rows[kept], each.eta.take(kept, -1), thresholds, not unpenalised
            )

        def score(folds: Sequence[FoldPredictions]) -> Floats:
            return scorer.pooled(metric, [fold for fold in folds if len(fold.rows)])

        folds = [predicted(each) for each in tested[:FOLDS]]
        weights = self._data.totals(fold.rows for fold in folds)
        scores = np.tile((whole := score(folds))[:, None, None], (FOLDS, FOLDS))
        for each in tested[FOLDS:]:
            # The fold's score moves enough to move a mean of folds as far as the pooled score.
            change = score([*folds[: each.fold], predicted(each), *folds[each.fold + 1 :]]) - whole
            scores[:, each.other, each.fold] += change * weights.sum() / weights[each.fold]
        without = [
            score([predicted(each, block) for each in tested[:FOLDS]])
            for block in range(blocks.max() + 1)
        ]
        return Repeat(scores, _jackknife(np.transpose(without)))


def _jackknife(without: Floats) -> Floats:
    """From anything × blocks of the scores without each block, the blocks' influence."""
    deviations = without.mean(axis=-1, keepdims=True) - without
    return np.asarray(deviations * np.sqrt(1 - 1 / without.shape[-1]))


def _at_horizons(data: Data, tested: Tested, horizons: Sequence[float]) -> _FoldScores:
    """The model's training rows give the censoring weights."""
    response, splits, test = data.response, tested.tuned.splits, tested.rows[: tested.held_out]
    assert isinstance(response, Survival)
    train = splits.rows_without(splits.outside)
    censorings = training_censoring(response, train, data.weight_of(train), horizons)
    log_risks = data.predictions(test, tested.eta[0, :, : tested.held_out])
    strata = response.take(test).strata
    curves = tested.tuned.model.hazard.survival(log_risks, np.array(horizons), strata)

    def score(kept: Positions) -> Floats:
        at = kept[kept < tested.held_out]
        return score_horizons(horizons, data, test[at], curves[None, at], censorings)

    return score
