"""One repeat's scores on each fold, and each unit's part in their error."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from nestnet._assess.held_out import HeldOutScorer
from nestnet._assess.pooled import Predicted, pooled_score
from nestnet._common.types import Floats, Positions
from nestnet._engine.dispatch import Engine
from nestnet._families.horizon_scores import HORIZON_SCORES, training_censoring
from nestnet._families.metrics import Metric
from nestnet._families.pooling import effective_count
from nestnet._families.survival import Survival
from nestnet._inputs.data import Data
from nestnet._tuning.refit import Tuned

#: A list of `Tested` begins with the run that left out each fold alone, in order.
FOLDS = 5


class Units:
    """The rows that have weight, in independent units: their groups, or each on its own."""

    def __init__(self, data: Data) -> None:
        self.weights, self.rows = data.weight_of(range(data.rows)), data.weighted_rows()
        labels = self.rows if data.groups is None else data.groups[self.rows]
        self.codes = np.zeros(data.rows, np.intp)
        self.codes[self.rows] = np.unique(labels, return_inverse=True)[1]
        self.count = int(self.codes.max()) + 1

    def size(self, rows: Positions) -> float:
        """The effective number of units among `rows`."""
        return effective_count(self.codes[rows], self.weights[rows])

    def mean(self, values: Floats, rows: Positions) -> Floats:
        """The weighted mean of anything × `rows`."""
        return np.asarray(np.sum(values * self.weights[rows], axis=-1) / self.weights[rows].sum())

    def influence(self, values: Floats, rows: Positions) -> Floats:
        """Each unit's part in the error of that mean. `rows` are all of them, in any order."""
        terms = self.weights[rows] / self.weights.sum() * (values - self.mean(values, rows))
        sums = np.bincount(self.codes[rows], terms)
        return np.asarray(sums * np.sqrt(self.count / (self.count - 1)))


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


#: Gives models × metrics, from some ascending positions among the rows that score a fold.
FoldScores = Callable[[Positions], Floats]


def of_losses(units: Units, scorer: HeldOutScorer, metric: Metric, tested: list[Tested]) -> Repeat:
    """For a mean of each row's loss."""
    scores, rows, losses = np.empty((2, FOLDS, FOLDS)), [], []
    for each in tested:
        rows.append(each.rows[: each.held_out])
        losses.append(scorer.row_losses(metric, rows[-1], each.eta[..., : each.held_out].copy()))
        scores[:, each.other, each.fold] = units.mean(losses[-1], rows[-1])
    held_out, order = np.hstack(losses[:FOLDS]), np.concatenate(rows[:FOLDS])
    influence = np.array([units.influence(each, order) for each in held_out])
    return Repeat(scores, influence, bool(held_out.min() < 0))


def of_folds(
    units: Units, blocks: Positions, tested: list[Tested], scorers: list[FoldScores]
) -> list[Repeat]:
    """For each of some means of whole folds' scores. `blocks` has each row's."""
    whole = [score(np.arange(len(each.rows))) for each, score in zip(tested, scorers, strict=True)]
    scores = np.empty((*whole[0].shape, FOLDS, FOLDS))
    for each, values in zip(tested, whole, strict=True):
        scores[..., each.other, each.fold] = values
    count = int(blocks.max()) + 1
    sums, totals = np.zeros((2, *whole[0].shape, count))
    for each, score in zip(tested[:FOLDS], scorers, strict=False):
        own = blocks[each.rows]
        for block in range(count):
            kept = np.flatnonzero(own != block)
            if weight := units.weights[each.rows[kept[kept < each.held_out]]].sum():
                values = score(kept)
                sums[..., block] += weight * np.where(np.isnan(values), 0, values)
                totals[..., block] += weight * ~np.isnan(values)
    influence = _jackknife(sums / totals)
    return [Repeat(scores[:, at], influence[:, at]) for at in range(scores.shape[1])]


def of_pooled(
    engine: Engine,
    metric: Metric,
    target: int,
    blocks: Positions,
    tested: list[Tested],
    unpenalised: bool,
) -> Repeat:
    """For a score that is taken once over all the folds."""

    def predicted(each: Tested, deleted: int = -1) -> Predicted:
        kept = np.flatnonzero(blocks[each.rows[: each.held_out]] != deleted)
        thresholds = each.tuned.thresholds[:: 1 + unpenalised]
        return Predicted(each.rows[kept], each.eta.take(kept, -1), thresholds, not unpenalised)

    def score(folds: Sequence[Predicted]) -> Floats:
        filled = [fold for fold in folds if len(fold.rows)]
        return pooled_score(engine.data, engine.options, metric, filled, target).score

    folds = [predicted(each) for each in tested[:FOLDS]]
    weights = np.array([engine.data.weight_of(fold.rows).sum() for fold in folds])
    scores = np.tile((whole := score(folds))[:, None, None], (FOLDS, FOLDS))
    for each in tested[FOLDS:]:
        # The fold's score changes by what would change a mean of folds as much as the pooled score.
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


def fold_scores(scorer: HeldOutScorer, tested: Tested) -> FoldScores:
    def score(kept: Positions) -> Floats:
        held_out = int(np.searchsorted(kept, tested.held_out))
        return scorer.scores(tested.rows[kept], held_out, tested.eta.take(kept, -1))

    return score


def horizon_scores(data: Data, tested: Tested, horizons: Sequence[float]) -> FoldScores:
    """These are for the tuned model alone. Its training rows give the censoring weights."""
    response, splits, test = data.response, tested.tuned.splits, tested.rows[: tested.held_out]
    assert isinstance(response, Survival)
    train = splits.rows_without(splits.outside)
    censorings = training_censoring(response, train, data.weight_of(train), horizons)
    log_risks = data.predictions(test, tested.eta[0, :, : tested.held_out])
    strata = None if response.strata is None else response.strata[test]
    curves = tested.tuned.model.hazard.survival(log_risks, np.array(horizons), strata).T
    y, weights = response.observed(test)[:, -2:], data.weight_of(test)

    def score(kept: Positions) -> Floats:
        kept, scores = kept[kept < tested.held_out], []
        for horizon, censoring, curve in zip(horizons, censorings, curves, strict=True):
            at = kept[~np.isnan(curve[kept])]
            scores += [
                function(censoring, y[at], weights[at], curve[at], horizon) if len(at) else np.nan
                for function in HORIZON_SCORES.values()
            ]
        return np.array([scores])

    return score
