"""Reruns the whole procedure on shuffled folds, leaving out each fold and each two."""

from collections.abc import Callable, Sequence
from itertools import combinations
from typing import NamedTuple

import numpy as np

from nestnet._assess.held_out import HeldOutScorer
from nestnet._assess.margins import Evidence
from nestnet._assess.pooled import Predicted, fill_pooled
from nestnet._common.types import Cells, Floats, Positions
from nestnet._engine.dispatch import Engine, null_intercepts
from nestnet._engine.predict import predict_rows
from nestnet._families.horizon_scores import HORIZON_SCORES, Censoring, score_name
from nestnet._families.metrics import Metric
from nestnet._families.pooling import effective_count
from nestnet._families.survival import Survival
from nestnet._folds.plan import inner_splits, split_rows
from nestnet._folds.policy import Policy
from nestnet._folds.splits import Splits
from nestnet._inputs.data import Data
from nestnet._tuning.refit import Tuned
from nestnet._tuning.tune import tune

#: The jackknife deletes each of `BLOCKS` blocks of units in turn, and each repeat draws new ones.
FOLDS, REPEATS, BLOCKS = 5, 5, 20

#: By `key`, the evidence for the tuned model and for the one that its gain is measured from.
Measured = dict[str, list[Evidence]]


def key(metric: Metric) -> str:
    """Metrics that are made from the same mean share their evidence."""
    return metric.name if metric.whole_fold or metric.base is None else metric.base


def has_row_losses(data: Data, metric: Metric) -> bool:
    return not (metric.whole_fold or data.family.needs_training_rows(metric.base))


class Draw(NamedTuple):
    """One repeat."""

    folds: Splits
    #: The run that leaves out each fold, and each two.
    runs: dict[Cells, Splits]
    #: Each unit's block.
    blocks: Positions


class _Tested(NamedTuple):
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


class _Repeat(NamedTuple):
    """One repeat's part of the `Evidence` for each model."""

    scores: Floats
    influence: Floats
    signed: bool = False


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


class Reruns:
    """Making them draws every split. The splits do not depend on the model or on the metrics."""

    def __init__(self, engine: Engine, policy: Policy, units: Units, seed: int) -> None:
        self.engine, self.data, self.units = engine, engine.data, units
        #: For each target, the worst violation of any fit, as a multiple of its limit.
        self.kkt_ratio = np.zeros(self.data.response.targets)
        rng = np.random.default_rng([seed, 0, 1])
        self.draws = [self._draw(policy, rng) for _ in range(REPEATS)]
        self._totals: Floats = np.array(
            [np.bincount(draw.folds.labels, units.weights)[:FOLDS] for draw in self.draws]
        )
        self._size = units.size(units.rows)

    def _draw(self, policy: Policy, rng: np.random.Generator) -> Draw:
        data, options, rows = self.data, self.engine.options, self.units.rows
        folds = split_rows(data, policy, rows, FOLDS, rng).placed(rows, data.rows)
        runs = {
            cells: inner_splits(data, options, policy, folds, cells, options.cv is None)
            for size in (1, 2)
            for cells in combinations(range(FOLDS), size)
        }
        return Draw(folds, runs, rng.permutation(self.units.count) % BLOCKS)

    def of_fixed(self, values: Floats) -> Evidence:
        """The evidence for the mean of a value for each row, which no model affects."""
        units = self.units
        sums = [np.bincount(draw.folds.labels, units.weights * values) for draw in self.draws]
        scores = (np.array(sums)[:, :FOLDS] / self._totals)[:, None].repeat(FOLDS, axis=1)
        influence = np.tile(units.influence(values[units.rows], units.rows), (len(sums), 1))
        return Evidence(scores, influence, self._totals, self._size)

    def measure(
        self, metrics: Sequence[Metric], horizons: Sequence[float], unpenalised: Sequence[bool]
    ) -> list[Measured]:
        """For each target. Its gain is from the baseline, or from the `unpenalised` columns."""
        distinct = {key(metric): metric for metric in metrics}.values()
        by_row = [metric for metric in distinct if has_row_losses(self.data, metric)]
        whole = [metric for metric in distinct if metric not in by_row]
        found: list[dict[str, list[_Repeat]]] = [{} for _ in unpenalised]
        for draw in self.draws:
            for target, tested in enumerate(self._predict(draw, unpenalised)):
                scorer = HeldOutScorer(self.data, whole, target)
                parts = {key(metric): self._of_rows(scorer, metric, tested) for metric in by_row}
                if whole:
                    forced = unpenalised[target]
                    scores = [self._of_fold(whole, target, each, forced) for each in tested]
                    parts |= self._jackknife(draw, tested, scores, [*map(key, whole)])
                if horizons:
                    scores = [_horizon_scores(self.data, each, horizons) for each in tested]
                    names = [score_name(kind, t) for t in horizons for kind in HORIZON_SCORES]
                    parts |= self._jackknife(draw, tested, scores, names)
                for name, part in parts.items():
                    found[target].setdefault(name, []).append(part)
        return [{name: self._gather(parts) for name, parts in each.items()} for each in found]

    def _gather(self, repeats: list[_Repeat]) -> list[Evidence]:
        scores, influence, signed = zip(*repeats, strict=True)
        pairs = zip(np.stack(scores, axis=1), np.stack(influence, axis=1), strict=True)
        return [Evidence(*pair, self._totals, self._size, any(signed)) for pair in pairs]

    def _predict(self, draw: Draw, unpenalised: Sequence[bool]) -> list[list[_Tested]]:
        """For each target, every run on each fold that it left out. Runs without one come first."""
        engine, folds, runs = self.engine, draw.folds, draw.runs
        outcomes = tune(engine, list(runs.values()), fold_paths=False)
        pairs = tuple(((*cells, *folds.outside), cells) for cells in runs)
        intercepts = null_intercepts(engine, [Splits(folds.labels, folds.cells, pairs)])
        tested: list[list[_Tested]] = [[] for _ in unpenalised]
        for cells, tuned, levels in zip(runs, outcomes, intercepts, strict=True):
            self.kkt_ratio = np.maximum(self.kkt_ratio, [each.kkt_ratio for each in tuned])
            # Every Cox deviance has risk sets of the same size: those of all the rows.
            risk_sets = self.data.family.needs_training_rows("deviance")
            rows = self.units.rows if risk_sets else folds.rows_in(cells)
            forced = {
                target: each.unpenalised
                for target, each in enumerate(tuned)
                if unpenalised[target] and each.unpenalised is not None
            }
            paths = [[each.model.path for each in tuned], [*forced.values()]]
            chosen, *others = predict_rows(engine, [(some, rows) for some in paths if some])
            eta = np.stack([chosen, np.broadcast_to(levels[..., None], chosen.shape)], axis=1)
            if forced:
                eta[list(forced), 1] = others[0]
            for fold, other in dict(zip(cells, cells[::-1], strict=True)).items():
                inside = folds.labels[rows] == fold
                at = np.concatenate([np.flatnonzero(inside), np.flatnonzero(~inside & risk_sets)])
                for target, each in enumerate(tuned):
                    place = other, fold, rows[at], int(inside.sum())
                    tested[target].append(_Tested(each, *place, eta[target].take(at, -1)))
        return tested

    def _of_rows(self, scorer: HeldOutScorer, metric: Metric, tested: list[_Tested]) -> _Repeat:
        """For a mean of rows' losses: models × j × k scores, and models × units of influence."""
        scores, rows, losses = np.empty((2, FOLDS, FOLDS)), [], []
        for each in tested:
            rows.append(each.rows[: each.held_out])
            losses.append(
                scorer.row_losses(metric, rows[-1], each.eta[..., : each.held_out].copy())
            )
            scores[:, each.other, each.fold] = self.units.mean(losses[-1], rows[-1])
        held_out, order = np.hstack(losses[:FOLDS]), np.concatenate(rows[:FOLDS])
        influence = np.array([self.units.influence(each, order) for each in held_out])
        return _Repeat(scores, influence, bool(held_out.min() < 0))

    def _of_fold(
        self, metrics: Sequence[Metric], target: int, tested: _Tested, unpenalised: bool
    ) -> Callable[[Positions], Floats]:
        data, options = self.data, self.engine.options
        scorer, pools = HeldOutScorer(data, metrics, target), any(m.pooled for m in metrics)
        thresholds = tested.tuned.thresholds[:: 1 + unpenalised]

        def score(kept: Positions) -> Floats:
            count = int(np.searchsorted(kept, tested.held_out))
            rows, eta = tested.rows[kept], tested.eta.take(kept, -1)
            scores = scorer.scores(rows, count, eta)
            if pools:
                fold = Predicted(rows[:count], eta[..., :count], thresholds, not unpenalised)
                fill_pooled(scores, data, options, metrics, fold, target)
            return scores

        return score

    def _jackknife(
        self,
        draw: Draw,
        tested: list[_Tested],
        scorers: list[Callable[[Positions], Floats]],
        names: list[str],
    ) -> dict[str, _Repeat]:
        """The same for scores of whole folds, by name, with blocks in the place of units.

        Each of `scorers` gives models × names, from some positions among the rows that score it.
        """
        whole = [
            score(np.arange(len(each.rows))) for each, score in zip(tested, scorers, strict=True)
        ]
        scores = np.empty((*whole[0].shape, FOLDS, FOLDS))
        for each, values in zip(tested, whole, strict=True):
            scores[..., each.other, each.fold] = values
        count = int(draw.blocks.max()) + 1
        sums, totals = np.zeros((2, *whole[0].shape, count))
        for each, score in zip(tested[:FOLDS], scorers, strict=False):
            blocks = draw.blocks[self.units.codes[each.rows]]
            for block in range(count):
                kept = np.flatnonzero(blocks != block)
                if weight := self.units.weights[each.rows[kept[kept < each.held_out]]].sum():
                    values = score(kept)
                    sums[..., block] += weight * np.where(np.isnan(values), 0, values)
                    totals[..., block] += weight * ~np.isnan(values)
        without = sums / totals
        influence = (without.mean(axis=-1, keepdims=True) - without) * np.sqrt(1 - 1 / count)
        return {name: _Repeat(scores[:, at], influence[:, at]) for at, name in enumerate(names)}


def _horizon_scores(
    data: Data, tested: _Tested, horizons: Sequence[float]
) -> Callable[[Positions], Floats]:
    """These are for the tuned model alone. Its training rows give the censoring weights."""
    response, splits, test = data.response, tested.tuned.splits, tested.rows[: tested.held_out]
    assert isinstance(response, Survival)
    train = splits.rows_without(splits.outside)
    censoring = Censoring.of(response.observed(train)[:, -2:], data.weight_of(train))
    log_risks = data.predictions(test, tested.eta[0, :, : tested.held_out])
    strata = None if response.strata is None else response.strata[test]
    curves = tested.tuned.model.hazard.survival(log_risks, np.array(horizons), strata).T
    y, weights = response.observed(test)[:, -2:], data.weight_of(test)

    def score(kept: Positions) -> Floats:
        kept, scores = kept[kept < tested.held_out], []
        for horizon, curve in zip(horizons, curves, strict=True):
            at = kept[~np.isnan(curve[kept])]
            scores += [
                function(censoring, y[at], weights[at], curve[at], horizon) if len(at) else np.nan
                for function in HORIZON_SCORES.values()
            ]
        return np.array([scores])

    return score
