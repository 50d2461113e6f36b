"""Tunes Gaussian ridge for a batch of targets, with arrays in the place of objects for each.

It makes the choices of `tune`, from the same scores. A target that needs more than the closed form,
or that would raise an error, is marked as not `solved`, and is left to `tune`.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from nestnet._bridge import DECADE, RidgeReport, lattice, pool
from nestnet._common.types import Floats, Positions
from nestnet._engine.dispatch import Engine
from nestnet._engine.features import Features
from nestnet._engine.ridge import Decompositions, RidgeJob
from nestnet._families.metrics import Metric
from nestnet._families.pooling import fold_weights, response_variance
from nestnet._folds.splits import Splits
from nestnet._model.curve import TIED
from nestnet._tuning.grid import MOST_GROWTH, ridge_growth
from nestnet._tuning.refit import POLISH
from nestnet._tuning.runs import Run, TrainingSet, TrainingSets

#: `tune` solves whole legs, which reach this far past a grid. They must have a closed form too.
_OVERSHOOT = DECADE + 5


class Curves(NamedTuple):
    """One run's curves for some `targets`, as targets × λ. Those beyond `counts` are padding."""

    targets: Positions
    counts: Positions
    lambdas: Floats
    mean: Floats
    #: folds × targets × λ.
    fold_scores: Floats
    chosen: Positions


def pool_targets(
    metric: Metric, scores: Floats, totals: Floats, weighting: str, *, se: bool
) -> tuple[Floats, Floats]:
    """`pool` for folds × targets × candidates. Each target skips its own unscored folds."""
    folds, _, count = scores.shape
    skipped = np.isnan(scores).all(axis=2) & metric.whole_fold
    groups: Sequence[slice | Positions] = [slice(None)]
    if skipped.any():
        pattern = np.unique(skipped, axis=1, return_inverse=True)[1].ravel()
        groups = [np.flatnonzero(pattern == k) for k in range(pattern.max() + 1)]
    means, errors = np.empty(scores.shape[1:]), np.empty(scores.shape[1:] if se else 0)
    for alike in groups:
        table = scores[:, alike].reshape(folds, -1)
        mean, error = pool(table, fold_weights(metric, table, totals, weighting), se)
        means[alike] = mean.reshape(-1, count)
        if se:
            errors[alike] = error.reshape(-1, count)
    return means, errors


class RidgeTuning:
    """For each of the runs: `lambdas`, the choice of each target, and the `curves` behind them."""

    def __init__(self, engine: Engine, kept: Decompositions, runs: Sequence[Splits]) -> None:
        self._engine, self._kept = engine, kept
        sets: TrainingSets = {}
        self._runs = [Run(splits, sets) for splits in runs]
        self._sets = list(sets.values())
        self._all = np.arange(engine.data.response.targets)
        given = engine.options.candidates.lambdas
        self.solved = np.ones(len(self._all), bool)
        self.lambdas = np.full((len(runs), len(self._all)), 1.0 if given is None else given[0])
        self.curves: list[list[Curves]] = [[] for _ in runs]
        with np.errstate(all="ignore"):
            if given is None:
                self._on_lattice()
            elif engine.options.tunes:
                self._on_given(given)

    def models(self, by_run: Floats) -> Iterator[tuple[RidgeReport, Features]]:
        """Each target's model at its λ, for as many of the first runs as `by_run` has rows."""
        jobs = [
            RidgeJob(run.splits, run.whole.left_out, (), self._all, lambdas[:, None])
            for run, lambdas in zip(self._runs, by_run, strict=False)
        ]
        tol = min(self._engine.options.tol, POLISH)
        for report, features in self._kept.solve(self._engine, jobs, tol, coefficients=True):
            self.solved &= report.solved
            yield report, features

    def _solve(
        self, targets: Positions, lambdas: dict[TrainingSet, Floats]
    ) -> dict[TrainingSet, RidgeReport]:
        jobs = [RidgeJob(s.splits, s.left_out, [*s.tests], targets, v) for s, v in lambdas.items()]
        answers = self._kept.solve(self._engine, jobs, self._engine.options.tol)
        reports = {each: report for each, (report, _) in zip(lambdas, answers, strict=True)}
        for each, report in reports.items():
            each.test_weights = report.test_weights
            if each.tests and lambdas[each].size:
                self.solved[targets] &= report.solved
        return reports

    def _on_given(self, given: Floats) -> None:
        grid = np.tile(given, (len(self._all), 1))
        # A set with no tests comes along once, to be decomposed beside the others.
        sets = [s for s in self._sets if s.tests or not self._kept.has(s.splits, s.left_out)]
        reports = self._solve(self._all, dict.fromkeys(sets, grid))
        counts = np.full(len(self._all), len(given))
        for at, run in enumerate(self._runs if self.solved.any() else ()):
            scores = np.array([reports[inner].scores[:, test, -1] for inner, test in run.folds])
            self._choose(at, self._all, counts, grid, scores)

    def _on_lattice(self) -> None:
        targets = self._all
        wholes = dict.fromkeys((run.whole for run in self._runs), np.empty((len(targets), 0)))
        places = self._solve(targets, wholes)
        # runs × targets.
        high = np.array([places[run.whole].tops for run in self._runs], dtype=np.intp)
        low = high - np.array([places[run.whole].depths for run in self._runs], dtype=np.intp)
        growth = np.where(high == low, MOST_GROWTH, 0)
        while len(targets):
            top = high.max()
            values = lattice(top, low.min() - _OVERSHOOT)
            starts, grids = self._windows(high, low)
            reports = self._solve(
                targets, {each: values[top - grid] for each, grid in grids.items()}
            )
            if not self.solved[targets].any():
                return
            counts, tables = high - low + 1, []
            grown = np.zeros(len(targets), bool)
            for at, run in enumerate(self._runs):
                steps = np.minimum(np.arange(counts[at].max()), counts[at, :, None] - 1)
                indices = high[at, :, None] - steps
                scores = [
                    _take(reports[inner].scores[:, test], starts[inner][:, None] - indices)
                    for inner, test in run.folds
                ]
                tables.append((values[top - indices], np.array([each[-1] for each in scores])))
                deviance = np.array([each[0] for each in scores])
                wanted = ridge_growth(deviance, run.weights(self._engine.options), counts[at])
                up, down = wanted & (growth[at] < MOST_GROWTH)
                high[at] += DECADE * up
                low[at] -= DECADE * down
                growth[at] += up | down
                grown |= up | down
            grown &= self.solved[targets]
            for at, (lambdas, table) in enumerate(tables if not grown.all() else ()):
                done = np.flatnonzero(~grown) if grown.any() else slice(None)
                self._choose(at, targets[done], counts[at, done], lambdas[done], table[:, done])
            targets, high, low, growth = (a[..., grown] for a in (targets, high, low, growth))

    def _windows(
        self, high: Positions, low: Positions
    ) -> tuple[dict[TrainingSet, Positions], dict[TrainingSet, Positions]]:
        """For each tested set, the first and all the lattice indices that cover its runs' grids."""
        users: dict[TrainingSet, list[int]] = {}
        for at, run in enumerate(self._runs):
            for inner, _ in run.folds:
                users.setdefault(inner, []).append(at)
        starts, grids = {}, {}
        for inner, runs in users.items():
            starts[inner], end = high[runs].max(axis=0), low[runs].min(axis=0)[:, None]
            steps = np.arange((starts[inner] - end[:, 0]).max() + 1)
            grids[inner] = np.hstack(
                [np.maximum(starts[inner][:, None] - steps, end), end - _OVERSHOOT]
            )
        return starts, grids

    def _choose(
        self, at: int, targets: Positions, counts: Positions, lambdas: Floats, scores: Floats
    ) -> None:
        """Chooses as `Curve.select` does, from folds × targets × λ of the metric's base."""
        data, options, run = self._engine.data, self._engine.options, self._runs[at]
        metric, variance, needs_se = options.scoring, np.ones(()), options.rule == "1se"
        if metric.name == "r2":
            y, tests = data.response.matrix[targets], run.splits.tests()
            variance = response_variance(y, data.weights, tests, options.weighting)
            variance = np.where(variance == 0, 1.0, variance)[:, None]
        base, se = pool_targets(metric, scores, run.totals, options.weighting, se=needs_se)
        mean = metric.from_base(base, variance)
        losses = np.fmin(-mean if metric.greater_is_better else mean, np.inf)
        least, each = losses.min(axis=1, keepdims=True), np.arange(len(targets))
        chosen = (losses <= least + TIED * np.abs(least)).argmax(axis=1)
        self.solved[targets] &= np.isfinite(least[:, 0])
        if needs_se:
            limit = (losses + metric.se_from_base(base, se, variance))[each, chosen]
            self.solved[targets] &= ~np.isnan(limit)
            chosen = (losses <= limit[:, None]).argmax(axis=1)
        self.lambdas[at, targets] = lambdas[each, chosen]
        fold_scores = metric.from_base(scores, variance)
        self.curves[at].append(Curves(targets, counts, lambdas, mean, fold_scores, chosen))


def _take(scores: Floats, positions: Positions) -> list[Floats]:
    """From targets × metrics × λ, each metric's scores at each target's own `positions`."""
    count, metrics, width = scores.shape
    if not metrics:
        return [np.full(positions.shape, np.nan)]
    # One flat index serves all the metrics, which makes a batch 5% quicker than take_along_axis.
    flat = np.ascontiguousarray(scores).ravel()
    index = positions + metrics * width * np.arange(count)[:, None]
    return [flat[k * width :].take(index) for k in range(metrics)]
