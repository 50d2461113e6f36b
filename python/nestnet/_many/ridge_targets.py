"""Fits or assesses a batch of Gaussian ridge targets in closed form, with no object for each."""

from dataclasses import replace
from functools import cache, partial
from itertools import compress
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from nestnet._assess.call import Call
from nestnet._bridge import Coefficients, resources
from nestnet._bridge.ridge import score_targets
from nestnet._common.types import Floats, Positions
from nestnet._diagnostics import in_bulk
from nestnet._diagnostics.diagnostic import Diagnostic, findings
from nestnet._diagnostics.duplicates import Duplicates
from nestnet._diagnostics.folds import plan_messages, tuning_messages
from nestnet._diagnostics.levels import unseen_level
from nestnet._diagnostics.outliers import has_far_cells, outlier, ruined_folds, ruined_in_tuning
from nestnet._diagnostics.raw_columns import RawColumns
from nestnet._diagnostics.suspects import suspect_column
from nestnet._display.progress import Progress
from nestnet._engine.dispatch import Engine
from nestnet._engine.features import Features
from nestnet._engine.predict import predict_rows
from nestnet._engine.ridge import Decompositions, mean_responses
from nestnet._estimators.base import PenalisedCV
from nestnet._families.pooling import response_variance
from nestnet._families.regression import Gaussian, Numbers
from nestnet._folds.plan import Plan
from nestnet._inputs.data import Data
from nestnet._model.curve import Curve
from nestnet._model.path import Path
from nestnet._results.part import Part
from nestnet._tuning.ridge import RidgeTuning, from_base, pool_targets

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


class _Tested(NamedTuple):
    """Scores in the first metric, of the tuned model, the baseline and any unpenalised model."""

    #: targets × models, and folds × targets × models.
    overall: Floats
    by_fold: Floats
    #: What each fold counts for.
    weights: Floats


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
    runs = [inner for inners in plan.inner for inner in inners] + [
        plan.outer[0] if plan.final is None else plan.final
    ]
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
        self._call, self._data, self._plan = call, data, plan
        self._kept = Decompositions(min(_KEPT, resources.free_memory(call.options.threads) // 4))
        self._has_far_cells: bool | None = None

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
        engine = Engine(
            replace(self._data, response=Numbers(Gaussian(), y)), call.options, progress
        )
        runs = [inner for inners in plan.inner for inner in inners]
        tuning = RidgeTuning(
            engine, self._kept, runs + ([] if plan.final is None else [plan.final])
        )
        if not tuning.solved.any():
            return None
        tests, etas = [test for splits in plan.outer for test in splits.tests()], []
        for at, (report, features) in enumerate(tuning.models()):
            if report.models is None or report.description is None:
                return None
            models, description = report.models, report.description
            if at < len(tests):
                etas.append(features.predict(models, tests[at], call.options.threads))
        path = _path(engine, features, models, tuning.lambdas[-1], description.fill)
        score = np.full(len(targets), np.nan)
        for curves in tuning.curves[-1]:
            score[curves.targets] = curves.mean[np.arange(len(curves.targets)), curves.chosen]
        penalised = _penalised(call, features)
        counts = ((path._values[:, 0] != 0) & penalised[path.columns]).sum(axis=1)
        part = Part(targets, path, {"l1_ratio_": 0.0}, score, counts, [])
        null = in_bulk.NULL if penalised.all() else in_bulk.ADDS_NOTHING
        if tests and not penalised.all():
            for at, (report, features) in enumerate(tuning.unpenalised_models(len(tests))):
                if report.models is None:
                    return None
                forced = features.predict(report.models, tests[at], call.options.threads)
                etas[at] = np.concatenate([etas[at], forced], axis=1)
        with np.errstate(all="ignore"):
            tested = _add_scores(part, call, engine, plan, etas) if tests else None
            if tested is not None:
                tuning.solved &= ~np.isnan(part.scores[call.options.scoring.name])
            part.diagnostics = self._diagnose(engine, tuning, part, tested, description.scale, null)
        return (
            part
            if tuning.solved.all()
            else part.only(tuning.solved)
            if tuning.solved.any()
            else None
        )

    def _diagnose(
        self,
        engine: Engine,
        tuning: RidgeTuning,
        part: Part,
        tested: _Tested | None,
        scale: Floats,
        no_signal: Diagnostic,
    ) -> list[tuple[Diagnostic, ...]]:
        data, options, plan = engine.data, engine.options, self._plan
        by_fold = None if tested is None else tested.by_fold
        metric, count = options.scoring, len(part.targets)
        nulls, edges = np.zeros((2, len(tuning.curves), count), bool)
        for at, pieces in enumerate(tuning.curves):
            for curves in pieces:
                nulls[at, curves.targets], edges[at, curves.targets] = in_bulk.null_and_edge(
                    curves, metric
                )
        null, edge, unstable = (
            nulls[-1] | (options.tunes & (part.n_selected == 0)),
            edges[-1],
            np.zeros(count, bool),
        )
        if tested is None:
            assert plan.final is not None
            splits = plan.final
            design = findings(**tuning_messages(data, options, splits)) if options.tunes else []
        else:
            splits, folds = plan.outer[0], len(tested.by_fold)
            design = findings(
                **plan_messages(data, options, plan), unseen_level=unseen_level(engine, splits, {})
            )
            overall, paired = tested.overall[:, [0, -1]], tested.by_fold[..., [0, -1]]
            null = null | in_bulk.no_gain(metric, overall, paired, tested.weights, len(plan.outer))
            edge = edge | (2 * edges[:folds].sum(axis=0) > folds)
            sizes = np.array([len(test) for test in splits.tests()])
            unstable = in_bulk.unstable(metric, tested.by_fold[: len(splits), :, 0], sizes)
        kinds = (no_signal, in_bulk.EDGE, in_bulk.UNSTABLE)
        first = [tuple(compress(kinds, (code & 1, code & 2, code & 4))) for code in range(8)]
        codes = (null + 2 * (edge & ~null) + 4 * unstable).tolist()
        whole = [(*each, *design) for each in first]
        diagnostics = [whole[code] for code in codes]

        raw, duplicates = RawColumns(data), Duplicates(engine)
        if self._has_far_cells is None:
            self._has_far_cells = has_far_cells(raw)
        y, hashes = data.response.matrix, np.asarray(engine.source.hashes)[raw.rows]
        far = self._has_far_cells | in_bulk.may_have_far_values(
            y if data.weights is None else y[:, raw.rows]
        )
        suspect = in_bulk.may_be_columns(raw, y)
        # Ridge uses every column, so one that counts the rows is suspect for all targets or none.
        suspect |= (part.n_selected == 0) & part.path._values[:, 0].any(axis=1)
        sample = (part.n_selected > 0) & ~suspect
        if sample.any() and suspect_column(
            raw, part.path[(k := int(sample.argmax())) : k + 1], k, splits
        ):
            suspect |= sample
        copies = len(splits) > 0 and len(np.unique(hashes)) < len(hashes)
        for k in np.flatnonzero((far | suspect | copies) & tuning.solved).tolist():
            model, ruined = part.path[k : k + 1], list[Positions]()
            if far[k]:
                ruined = ruined_in_tuning(
                    _curve(tuning, k, metric.name, metric.greater_is_better),
                    plan.inner[0][0] if plan.final is None else plan.final,
                    data.family,
                )
            if far[k] and by_fold is not None:
                scores = by_fold[: len(splits), k, 0].tolist()
                scores += [part.tuning_score[k] if options.tunes else by_fold[0, k, 1]] * (
                    len(scores) == 1
                )
                losses = metric.as_loss(np.array(scores)[:, None])
                typical = np.sort(losses, axis=0)[(len(scores) - 1) // 2]
                ruined += ruined_folds(losses[: len(splits)], typical, splits, data.family)
            predict = cache(partial(_predict, engine, model, raw.rows))
            with np.errstate(all="ignore"):
                copied = findings(duplicate_rows=duplicates.check(splits, k) if copies else None)
                found = findings(
                    suspect_column=suspect_column(raw, model, k, splits) if suspect[k] else None,
                    outlier=outlier(
                        raw, model, scale if options.standardize else None, k, ruined, predict
                    )
                    if far[k]
                    else None,
                )
            found = found + copied if by_fold is None else copied + found
            diagnostics[k] = (*first[codes[k]], *found, *design)
        return diagnostics


def _penalised(call: Call[PenalisedCV], features: Features) -> NDArray[np.bool_]:
    """Whether each encoded column has a penalty."""
    given = 1.0 if call.options.penalty_factor is None else call.options.penalty_factor
    return np.asarray(features.encoding.per_feature("penalty_factor", given, 1.0) > 0)


def _predict(engine: Engine, model: Path, rows: Positions) -> Floats:
    return np.asarray(predict_rows(engine, [([model], rows)])[0][0])


def _curve(tuning: RidgeTuning, target: int, scoring: str, greater: bool) -> Curve | None:
    """The curve of one target's final model, without its standard errors."""
    for curves in tuning.curves[-1]:
        for at in np.flatnonzero(curves.targets == target):
            kept = at, slice(curves.counts[at])
            mean, folds = curves.mean[kept], curves.fold_scores[:, at, kept[1]]
            return Curve(
                curves.lambdas[kept], {}, mean, mean * np.nan, folds, scoring, greater, None
            )
    return None


def _path(
    engine: Engine, features: Features, models: Coefficients, lambdas: Floats, fill: Floats
) -> Path:
    return Path(
        lambdas=lambdas,
        violation=np.full(len(lambdas), np.nan),
        family=engine.data.family.name,
        encoding=features.encoding,
        uses_offset=engine.data.offset is not None,
        columns=models.columns,
        center=models.center,
        fill=models.fill if engine.options.impute is None else fill[models.columns],
        levels=models.levels,
        _values=models.values,
        _basis=None,
    )


def _add_scores(
    part: Part, call: Call[PenalisedCV], engine: Engine, plan: Plan, etas: list[Floats]
) -> _Tested:
    """Scores each fold's `etas`: targets × (the tuned and any unpenalised model) × rows."""
    data, weighting, y = engine.data, engine.options.weighting, engine.data.response.matrix
    bases, outcomes = list(dict.fromkeys(str(m.base) for m in call.metrics)), data.outcomes()
    total, counts = np.zeros(y.shape), np.zeros(data.rows)
    by_fold, by_repeat, weights, folds = [], [], [], iter(etas)
    for splits in plan.outer:
        tests, tables = splits.tests(), []
        for test, mean in zip(tests, mean_responses(engine, splits), strict=True):
            fitted = next(folds)
            eta = np.empty((len(y), 1 + fitted.shape[1], len(test)))
            eta[:, 0], eta[:, 1], eta[:, 2:] = fitted[:, 0], mean[:, None], fitted[:, 1:]
            tables.append(score_targets(outcomes, test, eta, bases))
            total[:, test] += eta[:, 0] if data.offset is None else eta[:, 0] + data.offset[:, test]
            counts[test] += 1
        totals, scores = np.array([data.weight_of(test).sum() for test in tests]), np.array(tables)
        variance = np.asarray(response_variance(y, data.weights, tests, weighting))
        variance, means = np.where(variance == 0, np.nan, variance), []
        for metric in call.metrics:
            own = scores[..., bases.index(str(metric.base))]
            means.append(
                from_base(
                    metric, pool_targets(metric, own, totals, weighting, se=False)[0], variance
                )
            )
        by_repeat.append(means)
        by_fold.append(from_base(call.metrics[0], scores[..., 0], variance))
        weights.append(totals if weighting == "observation" else np.sign(totals))
    overall = np.mean(by_repeat, axis=0)
    for metric, mean in zip(call.metrics, overall, strict=True):
        part.scores[metric.name], part.baseline[metric.name] = mean.T[:2]
    part.predictions = total / np.where(counts > 0, counts, np.nan)
    return _Tested(overall[0], np.concatenate(by_fold), np.concatenate(weights))
