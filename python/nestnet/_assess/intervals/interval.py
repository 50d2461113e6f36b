"""Confidence intervals for the final model's scores on new data, its gain, and differences."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from sklearn.model_selection import TimeSeriesSplit

from nestnet._assess.intervals.influence import key
from nestnet._assess.intervals.margins import Evidence, ends_of_any, ends_of_loss, ends_of_rate
from nestnet._assess.intervals.reruns import Reruns
from nestnet._assess.units import Units
from nestnet._common.arguments import confidence_level
from nestnet._common.types import Floats
from nestnet._diagnostics.of_fit import not_converged
from nestnet._engine.dispatch import Engine
from nestnet._families.metrics import Metric, metric_named
from nestnet._folds.plan import Plan
from nestnet._folds.time_folds import TimeFolds
from nestnet._results.assessment import Assessment
from nestnet._results.record import adds_to_unpenalised

_METHOD = "nested reruns"
#: The fewest rows or groups, and the fewest with each class or an event.
_UNITS, _OF_A_CLASS = 20, 10
#: About the most trials that a ranking or a correlation is worth, for each row of the rarest class.
_PAIRS = 3


class Interval:
    """Making one checks the design and draws every split, so a refusal comes before any fit."""

    def __init__(self, engine: Engine, plan: Plan, level: Any, seed: int) -> None:
        self.level = confidence_level("interval", level)
        self.engine, self.data, self.units = engine, engine.data, Units(engine.data)
        rows = self.units.rows
        #: The rows of the rarest class or with an event, or all if there are no such things.
        self.rarest = min(self.data.response.scarce(rows), key=self.units.size, default=rows)
        self._check_design(plan)
        self._check_size()
        self.reruns = Reruns(engine, plan.policy, self.units, seed)

    def add_to(
        self, results: Sequence[Assessment], metrics: Sequence[Metric], horizons: Sequence[float]
    ) -> list[Evidence]:
        """Sets each target's intervals, and gives the evidence for its score, in its own units."""
        unpenalised, scorings = [*map(adds_to_unpenalised, results)], []
        with np.errstate(all="ignore"):
            measured = self.reruns.measure(metrics, horizons, unpenalised)
            for target, (result, found) in enumerate(zip(results, measured, strict=True)):
                result.intervals = {}
                for name in result.scores:
                    metric = next((m for m in metrics if m.name == name), metric_named(name))
                    evidence = found[key(metric)][0]
                    result.intervals[name] = self._of_score(metric, evidence, result, target)
                scoring, pair = metrics[0], found[key(metrics[0])]
                scorings.append(self._in_units(scoring, pair[0], result.score, target))
                result.gain_interval = self._of_gain(scoring, pair, result.gain)
                result.interval = result.intervals[result.scoring]
                result.interval_level, result.interval_method = self.level, _METHOD
                if all(each.code != "not_converged" for each in result.diagnostics):
                    result.diagnostics[:0] = not_converged(self.reruns.kkt_ratio[target])
        return scorings

    def _in_units(self, metric: Metric, base: Evidence, score: float, target: int) -> Evidence:
        """The evidence for a metric from that for its base, to first order."""
        if metric.name == "rmse" and score > 0:
            return base.scaled(0.5 / score, 0.5 * score)
        if metric.name == "r2":
            # R² is a ratio, and the variance of y is an estimate too.
            y, rows = self.data.response.observed(slice(None), target), self.units.rows
            responses = y.reshape(len(y), -1).T
            squares = np.mean(
                [(v - self.units.mean(v[rows], rows)) ** 2 for v in responses], axis=0
            )
            return base.over(self.reruns.of_fixed(squares), 1 - score).scaled(-1, 1)
        return base

    def _of_score(
        self, metric: Metric, base: Evidence, result: Assessment, target: int
    ) -> tuple[float, float]:
        score, level, limits = result.scores[metric.name], self.level, (0.0, np.inf)
        if metric.name == "r2":
            ends = ends_of_any(self._in_units(metric, base, score, target), score, level)
            limits = -np.inf, 1
        elif metric.name == "rmse":
            ends = np.sqrt(ends_of_loss(base, score * score, level).clip(0))
        elif metric.base == "brier":
            ends = ends_of_loss(base, score, level)
            limits = 0, 2 if self.data.response.outputs > 1 else 1
        elif metric.base == "error" or (metric.whole_fold and metric.limits == (0, 1)):
            ends, limits = ends_of_rate(base, score, level, *self._trials(metric, result)), (0, 1)
        elif metric.name == "mcc":
            # It too rests on counts, and has no variance where one label is all that is predicted.
            rate, trials = base.scaled(0.5, 0.5), self._trials(metric, result)
            ends, limits = 2 * ends_of_rate(rate, (1 + score) / 2, level, *trials) - 1, (-1, 1)
        elif metric.whole_fold:
            ends, limits = ends_of_any(base, score, level), metric.limits
        elif metric.loss is not None and base.signed:
            ends, limits = ends_of_any(base, score, level), (-np.inf, np.inf)
        else:
            ends = ends_of_loss(base, score, level)
        return _around(score, ends, limits)

    def _trials(self, metric: Metric, result: Assessment) -> tuple[float, float]:
        """The trials that a rate is worth if it shows no variance, and at most."""
        least = self.units.size(self.rarest if metric.whole_fold else self.units.rows)
        if metric.pairwise or metric.name == "mcc":
            return least, _PAIRS * len(self.rarest)
        if metric.name != "precision":
            return least, len(self.units.rows)
        positive, called = self.data.decision.positive(self.data.response), 0.0
        for fold in result.folds:
            chances = fold.predictions[self.units.weights[fold.test] > 0]
            if chances.shape[1] == 2:
                called += np.sum(chances[:, int(positive != 0)] >= fold.model._fitted.threshold)
            else:
                counts = np.bincount(chances.argmax(axis=1), minlength=chances.shape[1])
                called += counts.min() if positive is None else counts[positive]
        # Models that call a row or two may call quite different ones, so one counts as none.
        called = max(called / len(result.repeat_scores) - 1, 1e-9)
        return min(least, called), called

    def _of_gain(
        self, metric: Metric, pair: list[Evidence], gain: float
    ) -> tuple[float, float] | None:
        """The gain is 1 − a ratio of two losses, or its root."""
        if not np.isfinite(gain):
            return None
        if metric.greater_is_better and metric.name != "r2":
            pair = [each.scaled(-1, 1) for each in pair]
        power = 2 if metric.name == "rmse" else 1
        ratio = (1 - gain) ** power
        ends = ends_of_any(pair[0].over(pair[1], ratio), ratio, self.level)
        return _around(gain, 1 - ends[::-1].clip(0) ** (1 / power), (-np.inf, 1))

    def _check_design(self, plan: Plan) -> None:
        outer = plan.outer[0]
        totals = np.bincount(outer.labels, self.units.weights)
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

    def _check_size(self) -> None:
        unit = "rows" if self.data.groups is None else "groups"
        kind = self.data.response.scarce_words
        for rows, least, what in (
            (self.units.rows, _UNITS, unit),
            (self.rarest, _OF_A_CLASS, f"{unit} {kind}"),
        ):
            size, count = self.units.size(rows), len(np.unique(self.units.codes[rows]))
            if size < least - 1e-9:
                uneven = f", so uneven in weight that they count as {int(size)}" * (count >= least)
                raise ValueError(
                    f"interval needs at least {least} {what} to estimate a variance, but there are "
                    f"{count}{uneven}. Leave it out, or collect more {unit}."
                )


def difference_interval(
    first: Evidence, second: Evidence, difference: float, level: float
) -> tuple[float, float]:
    """For the first model's score minus the second's, from reruns on the same splits."""
    with np.errstate(all="ignore"):
        return _around(
            difference, ends_of_any(first - second, difference, level), (-np.inf, np.inf)
        )


def _around(estimate: float, ends: Floats, limits: tuple[float, float]) -> tuple[float, float]:
    """An interval that contains its estimate. An end that is unknown goes to its limit."""
    low, high = np.where(np.isnan(ends), limits, ends).clip(*limits)
    return float(np.minimum(low, estimate)), float(np.maximum(high, estimate))
