"""A confidence interval for the final model's score on new data."""

import numbers
from collections.abc import Iterator, Sequence
from itertools import combinations
from typing import Any

import numpy as np
from scipy.special import ndtri, stdtrit
from sklearn.model_selection import TimeSeriesSplit

from nestnet._assess.held_out import HeldOutScorer, scored_rows
from nestnet._common.types import Cells, Floats, Positions
from nestnet._diagnostics.of_fit import not_converged
from nestnet._engine.dispatch import Engine
from nestnet._engine.predict import predict_rows
from nestnet._families.pooling import effective_count, fold_weights, pool
from nestnet._folds.plan import Plan, inner_splits, split_rows
from nestnet._folds.shuffle import deal_groups
from nestnet._folds.splits import Splits
from nestnet._folds.time_folds import TimeFolds
from nestnet._results.assessment import Assessment
from nestnet._tuning.tune import tune

FOLDS, REPEATS = 5, 10
#: The fewest rows or groups, and the fewest with each class or an event in a sample that is split.
_UNITS, _OF_A_CLASS = 20, 10

#: The rows of each fold, and the run that leaves out each of some sets of folds.
Draw = tuple[list[Positions], dict[Cells, Splits]]


class Interval:
    """Making one checks the design and draws every split, so a refusal comes before any fit."""

    def __init__(self, engine: Engine, plan: Plan, level: Any, seed: int) -> None:
        if not (isinstance(level, numbers.Real) and 0 < float(level) < 1):
            raise ValueError(f"interval must be between 0 and 1, such as 0.95, not {level!r}.")
        data, metric = engine.data, engine.options.scoring
        self.engine, self.data, self.metric, self.level = engine, data, metric, float(level)
        #: Whether the score has no loss for each row, so that its variance must come from halves.
        self.halves = metric.whole_fold or data.family.needs_training_rows(metric.base)
        self.weights, self.rows = data.weight_of(range(data.rows)), data.weighted_rows()
        labels = self.rows if data.groups is None else data.groups[self.rows]
        self.units = np.zeros(data.rows, np.intp)
        self.units[self.rows] = np.unique(labels, return_inverse=True)[1]
        #: The rows of the rarest class or with an event, or all if there are no such things.
        self.rarest = min(data.response.scarce(self.rows), key=self._size, default=self.rows)
        self.scorers = [HeldOutScorer(data, [metric], k) for k in range(data.response.targets)]
        self.policy = plan.policy
        self._check_design(plan)
        self._check_size()
        #: For each target, the worst violation of any fit, as a multiple of its limit.
        self.kkt_ratio = np.zeros(data.response.targets)
        rng = np.random.default_rng([seed, 0, 1])
        self.draws = [self._draw(rows, rng) for _ in range(REPEATS) for rows in self._samples(rng)]

    def add_to(self, results: Sequence[Assessment]) -> None:
        """Sets the interval of each target's assessment. It always contains the score."""
        measure = self._half_scores if self.halves else self._nested_losses
        by_target = zip(*[measure(draw) for draw in self.draws], strict=True)
        for target, (result, measured) in enumerate(zip(results, by_target, strict=True)):
            with np.errstate(all="ignore"):
                if self.halves:
                    ends = self._conservative_z(result.score, np.array(measured))
                    result.interval_method = "Nadeau and Bengio's conservative z"
                else:
                    losses, inner = map(np.array, zip(*measured, strict=True))
                    ends = self._nested(result.score, target, losses, inner)
                    result.interval_method = "Bates, Hastie and Tibshirani's nested CV"
            result.interval = float(min(*ends, result.score)), float(max(*ends, result.score))
            result.interval_level = self.level
            if all(found.code != "not_converged" for found in result.diagnostics):
                result.diagnostics[:0] = not_converged(self.kkt_ratio[target])

    def _check_design(self, plan: Plan) -> None:
        outer = plan.outer[0]
        totals = np.bincount(outer.labels, self.weights)
        in_order = isinstance(self.engine.options.cv, TimeFolds | TimeSeriesSplit)
        if plan.policy.time is not None or in_order:
            raise ValueError(
                "interval cannot be used with time-ordered folds: it reshuffles the rows, which "
                "would train on the future, and it assumes that new data is like the old. Leave "
                "it out, and look at the fold scores over time."
            )
        if plan.policy.parts is not None or not outer.is_partition:
            raise ValueError(
                "interval draws shuffled folds of its own, which would ignore whatever the folds "
                "in cv keep apart. Pass a count as cv, with groups= if rows belong together."
            )
        if self.engine.options.weighting == "fold" and totals.max() > 1.5 * totals.min():
            raise ValueError(
                'interval counts each row by its weight, but weighting="fold" on folds this uneven '
                'measures something else. Use weighting="observation".'
            )
        if self.halves and len(outer) < FOLDS:
            raise ValueError(
                f"An interval for the {self.metric.label} is centred on the score, and with "
                f"{len(outer)} folds that is the score of much smaller training sets than the "
                f"final model's. Use cv={FOLDS} or more."
            )

    def _check_size(self) -> None:
        unit = "rows" if self.data.groups is None else "groups"
        kind = self.data.response.scarce_words
        for rows, least, what in (
            (self.rows, _UNITS, unit),
            (self.rarest, _OF_A_CLASS * (1 + self.halves), f"{unit} {kind}"),
        ):
            size, count = self._size(rows), len(np.unique(self.units[rows]))
            if size < least - 1e-9:
                uneven = f", so uneven in weight that they count as {int(size)}" * (count >= least)
                raise ValueError(
                    f"interval needs at least {least} {what} to estimate a variance, but there are "
                    f"{count}{uneven}. Leave it out, or collect more {unit}."
                )

    def _size(self, rows: Positions) -> float:
        """The effective number of units among `rows`."""
        return effective_count(self.units[rows], self.weights[rows])

    def _samples(self, rng: np.random.Generator) -> list[Positions]:
        """What one repeat splits into folds: all the rows, or each of two halves."""
        if not self.halves:
            return [self.rows]
        # A deviance depends on the share of events, so its halves must be free to differ in that.
        codes = self.data.response.stratify_by if self.metric.pairwise else None
        codes = None if codes is None else codes[self.rows]
        half = deal_groups(2, self.units[self.rows], codes, rng)
        return [self.rows[half == 0], self.rows[half == 1]]

    def _draw(self, rows: Positions, rng: np.random.Generator) -> Draw:
        """Runs that leave out each fold of `rows` and, for the nested estimate, each two."""
        data, options = self.data, self.engine.options
        folds = split_rows(data, self.policy, rows, FOLDS, rng).placed(rows, data.rows)
        runs = {
            cells: inner_splits(data, options, self.policy, folds, cells, options.cv is None)
            for size in ((1,) if self.halves else (1, 2))
            for cells in combinations(range(FOLDS), size)
        }
        return [folds.rows_in((k,)) for k in range(FOLDS)], runs

    def _predict(self, draw: Draw) -> Iterator[tuple[Cells, int, Positions, Floats]]:
        """For each run and each fold k that it left out: the run, k, the scored rows and eta."""
        (tests, runs), places, jobs = draw, [], []
        outcomes = tune(self.engine, list(runs.values()), fold_paths=False)
        for (cells, run), tuned in zip(runs.items(), outcomes, strict=True):
            self.kkt_ratio = np.maximum(self.kkt_ratio, [each.kkt_ratio for each in tuned])
            for k in cells:
                rows = tests[k]
                if self.halves:
                    rows = scored_rows(self.data, run, run.outside, rows)
                places.append((cells, k, rows))
                jobs.append(([each.model.path for each in tuned], rows))
        for place, eta in zip(places, predict_rows(self.engine, jobs), strict=True):
            yield *place, eta

    def _half_scores(self, draw: Draw) -> list[float]:
        """The cross-validated score of one half, for each target."""
        tests, folds, means = draw[0], list(self._predict(draw)), []
        totals = np.array([self.weights[test].sum() for test in tests])
        for target, scorer in enumerate(self.scorers):
            scores = np.concatenate(
                [scorer.scores(rows, len(tests[k]), eta[[target]]) for _, k, rows, eta in folds]
            )
            counts = fold_weights(self.metric, scores, totals, "observation")
            means.append(pool(scores, counts)[0][0])
        return means

    def _conservative_z(self, score: float, halves: Floats) -> Floats:
        """Disjoint halves are independent, and each varies more than all the rows would."""
        gaps = halves[::2] - halves[1::2]
        gaps = gaps[np.isfinite(gaps)]
        variance = np.sum(gaps**2) / (2 * len(gaps))
        return self._ends(np.full(2, score), variance, ndtri((1 + self.level) / 2), signed=False)

    def _nested_losses(self, draw: Draw) -> list[tuple[Floats, Floats]]:
        """For each target: each row's held-out loss, and for each fold the CV score without it."""
        data, tests = self.data, draw[0]
        losses = np.zeros((data.response.targets, data.rows))
        sums = np.zeros((data.response.targets, FOLDS))
        for cells, k, rows, eta in self._predict(draw):
            for target, scorer in enumerate(self.scorers):
                (by_row,) = scorer.row_losses(self.metric, rows, eta[[target]])
                if cells == (k,):
                    losses[target, rows] = by_row
                else:
                    sums[target, sum(cells) - k] += np.sum(by_row * self.weights[rows])
        others = [self.weights.sum() - self.weights[test].sum() for test in tests]
        return list(zip(losses, sums / others, strict=True))

    def _nested(self, score: float, target: int, losses: Floats, inner: Floats) -> Floats:
        """From repeats × rows of losses, and repeats × folds of CV scores without that fold.

        The CV score without a fold misses that fold's score by its own error plus the fold's
        sampling error, so its mean squared error is mean(miss²) − mean(the fold's variance).
        """
        row_means, errors = losses.mean(axis=0), []
        for by_row, estimates, (tests, _) in zip(losses, inner, self.draws, strict=True):
            for estimate, test in zip(estimates, tests, strict=True):
                # Much of a miss is the luck of which rows are in the fold. Take that out, using
                # each row's mean loss, and put back its expectation below. This does the work of
                # many repeats, and restores the variance that stratified folds hide.
                others = np.setdiff1d(self.rows, test, assume_unique=True)
                luck = self._mean(row_means, others) - self._mean(row_means, test)
                miss = estimate - self._mean(by_row, test)
                errors.append(miss**2 - luck**2 - self._variance(by_row, test))
        error, sampling = self._mean(row_means), self._variance(row_means)
        naive = np.mean([self._variance(by_row) for by_row in losses])
        # When the smallest training sets give null models, they hide how unstable the larger ones
        # are. So the part of the naive variance that changes between repeats sets a floor.
        floor = naive + FOLDS * (naive - sampling)
        variance = (1 - 1 / FOLDS) * np.mean(errors) + FOLDS * sampling
        variance, y_variance = max(min(variance, FOLDS * naive), floor), np.nan
        if self.metric.name == "r2":
            y = self.data.response.observed(slice(None), target)
            squares = (y - self._mean(y)) ** 2
            y_variance = self._mean(squares)
            # R² is a ratio, and the variance of y is an estimate too.
            variance += max(self._variance(row_means - squares * error / y_variance) - sampling, 0)
            score = (1 - score) * y_variance
        elif self.metric.name == "rmse":
            score *= score
        # The error is taken to be linear in 1/n, from K − 2 and K − 1 folds on to all K. That is
        # rough, so the margins go on either side of both this estimate and the score.
        centres = np.sort([score, error - (1 - 2 / FOLDS) * (inner.mean() - error)])
        quantile = stdtrit(self._size(self.rows) - 1, (1 + self.level) / 2)
        signed = self.metric.loss is not None and losses.min() < 0
        ends = self._ends(centres, variance, quantile, signed)
        return np.asarray(self.metric.from_base(ends, y_variance))

    def _mean(self, values: Floats, rows: Positions | None = None) -> float:
        rows = self.rows if rows is None else rows
        return float(np.average(values[rows], weights=self.weights[rows]))

    def _variance(self, values: Floats, rows: Positions | None = None) -> float:
        """The variance of that weighted mean, if the units are independent."""
        rows = self.rows if rows is None else rows
        units, fractions = self.units[rows], self.weights[rows] / self.weights[rows].sum()
        sums = np.bincount(units, fractions * (values[rows] - self._mean(values, rows)))
        count = int(np.count_nonzero(np.bincount(units)))
        return float(np.sum(sums**2) * count / max(count - 1, 1))

    def _ends(self, centres: Floats, variance: float, quantile: float, signed: bool) -> Floats:
        """centres ∓ quantile·√variance, on a scale that suits the metric, and within its range."""
        steps, top = np.array([-quantile, quantile]), np.inf
        if self.metric.whole_fold and self.metric.limits != (0, 1):
            ends = centres + steps * np.sqrt(variance)
            return np.where(np.isnan(ends), self.metric.limits, ends).clip(*self.metric.limits)
        if self.metric.whole_fold or self.metric.base == "error":
            # Wilson's interval, which keeps a width at 0 and at 1. A variance from few mistakes
            # is often too small, so the trials are capped at about what independent rows give.
            rows, each = (self.rarest, 3) if self.metric.pairwise else (self.rows, 1)
            rates, top = centres.clip(0, 1), 1
            trials = rates.mean() * (1 - rates.mean()) / variance
            trials = min(trials, each * len(rows)) if 0 < trials < np.inf else self._size(rows)
            steps /= np.sqrt(trials)
            ends = rates + steps**2 / 2 + steps * np.sqrt(rates * (1 - rates) + steps**2 / 4)
            ends /= 1 + steps**2
        elif signed or centres[0] <= 0:
            ends = centres + steps * np.sqrt(variance)
        else:
            # Losses are skewed, so a low mean comes with a low variance: work with its square root.
            ends = centres * np.maximum(1 + steps * np.sqrt(variance) / (2 * centres), 0) ** 2
        if self.metric.base == "brier":
            top = 2 if self.data.response.outputs > 1 else 1
        limits = -np.inf if signed else 0, top
        return np.where(np.isnan(ends), limits, ends).clip(*limits)
