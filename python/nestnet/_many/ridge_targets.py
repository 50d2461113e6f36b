"""Fits or assesses a batch of Gaussian ridge targets in closed form, with no object for each."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from nestnet._assess.call import Call
from nestnet._bridge import resources, score_targets
from nestnet._common.types import Floats, Positions
from nestnet._diagnostics.in_bulk import OuterScores, RidgeBatch, RidgeChecks
from nestnet._display.progress import Progress
from nestnet._engine.dispatch import Engine
from nestnet._engine.ridge import Decompositions, mean_responses
from nestnet._estimators.base import PenalisedCV
from nestnet._families.pooling import fold_counts, response_variance
from nestnet._families.regression import Gaussian, Numbers
from nestnet._folds.plan import Plan
from nestnet._inputs.data import Data
from nestnet._many.part import Part
from nestnet._model.path import holds_mean
from nestnet._tuning.refit import as_path
from nestnet._tuning.ridge import RidgeTuning, pool_targets

#: The parameters that may differ from their defaults. Any other takes the general route.
_PLAIN = frozenset(
    "family l1_ratio lambdas cv rule scoring weighting standardize fit_intercept impute screen_by "  # noqa: SIM905
    "penalty_factor convention tol max_iter n_threads random_state progress".split()
)
#: The most bytes of decompositions that are kept between batches.
_KEPT = 2 << 30
#: The bytes that a batch is planned to hold, unless X is larger, and its most targets.
_BATCH, _MOST = 96 << 20, 3072
#: The λ that an automatic grid is planned for: six decades, and one of growth.
_LONG_GRID = 180


def is_plain_ridge(call: Call[PenalisedCV]) -> bool:
    """Whether the whole call is of the kind that `RidgeTargets` answers."""
    options, model = call.options, call.model
    given = {name for name, v in vars(model).items() if v is not getattr(type(model), name, None)}
    lambdas = options.candidates.lambdas
    return (
        given <= _PLAIN
        and isinstance(options.family, Gaussian)
        and options.candidates.only_ridge
        and len(options.candidates.settings) == 1
        and (lambdas is None or bool(lambdas.all()))
        and not (options.variants or options.factor_function or callable(options.rule))
        and all(metric.base for metric in (options.scoring, *call.metrics))
        and call.interval is None
    )


def batch_size(call: Call[PenalisedCV], data: Data, plan: Plan) -> int:
    assert data.table is not None
    width = data.table.width + sum(map(len, data.table.levels().values()))
    runs = plan.runs
    given, threads = call.options.candidates.lambdas, call.options.threads
    scores = sum(map(len, runs)) * (_LONG_GRID if given is None else len(given))
    each = 8 * (4 * data.rows + 4 * width * min(len(runs), 3 * threads) + 3 * scores)
    budget = min(
        max(_BATCH, 16 * data.rows * width), resources.free_memory(threads) // (4 * threads)
    )
    return int(np.clip(budget // each, 1, _MOST))


class RidgeTargets:
    """Targets on the same rows and columns. `plan` has no outer splits unless they are assessed."""

    def __init__(self, call: Call[PenalisedCV], data: Data, plan: Plan) -> None:
        self._data, self._plan, self._checks = data, plan, RidgeChecks(plan)
        self._kept = Decompositions(min(_KEPT, resources.free_memory(call.options.threads) // 4))

    def run(
        self, targets: Positions, y: Floats, call: Call[PenalisedCV], progress: Progress
    ) -> Part | None:
        """The results of those `targets` that the closed form serves. `y` is targets × rows."""
        plan, largest = self._plan, np.abs(y).max(axis=1)
        # Any others are refused by name, or are near to that.
        usable = (largest < 1e100) & ((largest > 1e-100) | (largest == 0))
        if not usable.all():
            targets, y = targets[usable], y[usable]
        if not len(targets):
            return None
        data = replace(self._data, response=Numbers(Gaussian(), y))
        engine = Engine(data, call.options, progress)
        tuning = RidgeTuning(engine, self._kept, plan.runs)
        if not tuning.solved.any():
            return None
        tests, etas, levels = [test for splits in plan.outer for test in splits.tests()], [], []
        for at, (report, features) in enumerate(tuning.models(tuning.lambdas)):
            if report.models is None or report.description is None:
                return None
            models, description = report.models, report.description
            if at < len(tests):
                etas.append(features.predict(models, tests[at], call.options.threads))
                levels.append(models.levels)
        if not holds_mean(data.family, data.offset is not None, call.options.fit_intercept):
            levels = [mean for splits in plan.outer for mean in mean_responses(engine, splits)]
        score, unknown = np.full((2, len(targets)), np.nan)
        path = as_path(engine, models, tuning.lambdas[-1], unknown, features.encoding, description)
        for curves in tuning.curves[-1]:
            score[curves.targets] = curves.mean[np.arange(len(curves.targets)), curves.chosen]
        penalised = features.encoding.penalty_factors(call.options.penalty_factor) > 0
        counts = ((models.values[:, 0] != 0) & penalised[path.columns]).sum(axis=1)
        part = Part(targets, path, {"l1_ratio_": 0.0}, score, counts, [])
        if tests and not penalised.all():
            infinite = np.full((len(tests), len(targets)), np.inf)
            for at, (report, features) in enumerate(tuning.models(infinite)):
                if report.models is None:
                    return None
                forced = features.predict(report.models, tests[at], call.options.threads)
                etas[at] = np.concatenate([etas[at], forced], axis=1)
        with np.errstate(all="ignore"):
            outer = None
            if tests:
                outer = _add_scores(part, call, engine, plan, zip(etas, levels, strict=True))
                tuning.solved &= ~np.isnan(part.scores[call.options.scoring.name])
            scale, all_penalised = description.scale, bool(penalised.all())
            batch = RidgeBatch(engine, tuning, path, scale, all_penalised, counts, score, outer)
            part.diagnostics = self._checks.of_batch(batch)
        if not tuning.solved.any():
            return None
        return part if tuning.solved.all() else part.only(tuning.solved)


def _add_scores(
    part: Part,
    call: Call[PenalisedCV],
    engine: Engine,
    plan: Plan,
    folds: Iterator[tuple[Floats, Floats]],
) -> OuterScores:
    """Each fold has targets × (the tuned and any unpenalised model) × rows, and its baselines."""
    data, weighting, y = engine.data, engine.options.weighting, engine.data.response.matrix
    bases, outcomes = list(dict.fromkeys(str(m.base) for m in call.metrics)), data.outcomes()
    total, counts = np.zeros(y.shape), np.zeros(data.rows)
    by_fold, by_repeat, weights = [], [], []
    for splits in plan.outer:
        tests, tables = splits.tests(), []
        for test in tests:
            fitted, mean = next(folds)
            eta = np.empty((len(y), 1 + fitted.shape[1], len(test)))
            eta[:, 0], eta[:, 1], eta[:, 2:] = fitted[:, 0], mean, fitted[:, 1:]
            tables.append(score_targets(outcomes, test.astype(np.uint32), eta, bases))
            total[:, test] += eta[:, 0] if data.offset is None else eta[:, 0] + data.offset[:, test]
            counts[test] += 1
        totals, scores = data.totals(tests), np.array(tables)
        variance, means = response_variance(y, data.weights, tests, weighting)[:, None], []
        for metric in call.metrics:
            own = scores[..., bases.index(str(metric.base))]
            pooled, _ = pool_targets(metric, own, totals, weighting, se=False)
            means.append(metric.from_base(pooled, variance))
        by_repeat.append(means)
        by_fold.append(call.metrics[0].from_base(scores[..., 0], variance))
        weights.append(fold_counts(totals, weighting))
    overall = np.mean(by_repeat, axis=0)
    for metric, mean in zip(call.metrics, overall, strict=True):
        part.scores[metric.name], part.baseline[metric.name] = mean.T[:2]
    part.predictions = total / np.where(counts > 0, counts, np.nan)
    return OuterScores(overall[0], np.concatenate(by_fold), np.concatenate(weights))
