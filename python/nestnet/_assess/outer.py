"""The outer loop: tunes in every training set, and scores on the rows held out."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from nestnet._assess.checks import Checks
from nestnet._assess.horizons import add_horizon_scores
from nestnet._assess.scoring import FoldPredictions, Scorer, predict_outcomes, scored_rows
from nestnet._bridge import pool
from nestnet._common.stored import changed, read_only
from nestnet._common.types import Floats, Positions
from nestnet._diagnostics.of_fit import check_choice
from nestnet._engine.dispatch import Engine
from nestnet._estimators.attributes import learned
from nestnet._estimators.base import Estimator
from nestnet._families.metrics import Metric
from nestnet._families.pooling import fold_counts, fold_weights, pool_tables, unscorable
from nestnet._folds.plan import Plan
from nestnet._folds.splits import Splits
from nestnet._inputs.data import Data
from nestnet._inputs.options import Options
from nestnet._results.assessment import Assessment
from nestnet._results.record import Fold, row_fields
from nestnet._tuning.refit import Tuned
from nestnet._tuning.tune import tune


class _Tested(NamedTuple):
    """One outer split, with one target's outcome."""

    repeat: int
    splits: Splits
    fold: int
    test: Positions
    #: The rows that score it, with the test rows first.
    rows: Positions
    tuned: Tuned
    #: models × outputs × `rows`: the tuned one, the baseline, and any of the unpenalised columns.
    eta: Floats

    def predictions(self) -> FoldPredictions:
        return FoldPredictions(self.test, self.eta[..., : len(self.test)], self.tuned.thresholds)


def assess(
    model: Estimator,
    engine: Engine,
    plan: Plan,
    metrics: Sequence[Metric],
    fold_paths: bool,
    horizons: Sequence[float] = (),
) -> list[Assessment[Estimator]]:
    """An assessment for each target. The fitted models share the parameters of `model`."""
    outcomes = tune(engine, plan.runs, fold_paths=fold_paths, policy=plan.policy)
    unseen: dict[str, str | None] = {}
    tested = _test(engine, plan, outcomes[: sum(map(len, plan.outer))], unseen)
    checks = Checks(engine, plan, unseen)
    return [
        _assessment(model, engine, tested[target], tuned, target, metrics, checks, horizons)
        for target, tuned in enumerate(outcomes[-1])
    ]


def _test(
    engine: Engine, plan: Plan, outcomes: list[list[Tuned]], unseen: dict[str, str | None]
) -> list[list[_Tested]]:
    """Predicts each target's outer folds, and notes in `unseen` the levels that were new."""
    places = [
        (repeat, splits, k, test, scored_rows(engine.data, splits, splits.pairs[k][0], test))
        for repeat, splits in enumerate(plan.outer)
        for k, test in enumerate(splits.tests())
    ]
    jobs = [(tuned, place[-1]) for tuned, place in zip(outcomes, places, strict=True)]
    etas, tested = list(predict_outcomes(engine, jobs, unseen)), []
    for target, by_fold in enumerate(zip(*outcomes, strict=True)):
        models = 2 + all(each.unpenalised is not None for each in by_fold)
        folds = zip(places, by_fold, etas, strict=True)
        tested.append([_Tested(*place, each, eta[target, :models]) for place, each, eta in folds])
    return tested


def _assessment(
    model: Estimator,
    engine: Engine,
    tested: list[_Tested],
    final: Tuned,
    target: int,
    metrics: Sequence[Metric],
    checks: Checks,
    horizons: Sequence[float],
) -> Assessment[Estimator]:
    data, options = engine.data, engine.options
    by_fold, parts, by_repeat, weights = _scores(data, options, tested, target, metrics)
    names = [metric.name for metric in metrics]

    def fitted(tuned: Tuned) -> Estimator:
        return changed(model, **learned(options, tuned, check_choice(tuned, options)))

    folds = []
    for split, (score, null_score, *forced) in zip(tested, by_fold.tolist(), strict=True):
        fold = Fold(
            splits=split.splits,
            index=split.fold,
            repeat=split.repeat,
            model=fitted(split.tuned),
            predictions=data.predictions(split.test, split.eta[0, :, : len(split.test)]),
            score=score,
            baseline=null_score,
            unpenalised=next(iter(forced), None),
        )
        fold.predictions.setflags(write=False)
        folds.append(fold)
    nested, baseline, *unpenalised = (
        dict(zip(names, means, strict=True)) for means in by_repeat.mean(axis=0).tolist()
    )
    result = Assessment(
        score=nested[names[0]],
        scoring=names[0],
        greater_is_better=metrics[0].greater_is_better,
        scores=nested,
        baseline=baseline,
        unpenalised_scores=next(iter(unpenalised), None),
        scored_folds=dict(zip(names, (weights > 0).sum(axis=1).tolist(), strict=True)),
        repeat_scores=by_repeat[:, 0, 0].copy(),
        folds=folds,
        model=folds[0].model if final is tested[0].tuned else fitted(final),
        tuning_score=None if final.curve is None else float(final.curve.mean[final.index]),
        diagnostics=[],
        **row_fields(data, final.model, target),
    )
    runs = [*(split.tuned for split in tested), final]
    result.diagnostics = checks.of_assessment(result, runs, parts, weights[0], target)
    if horizons:
        add_horizon_scores(result, data, horizons, [split.eta[1:, 0] for split in tested])
    return read_only(result)


def _scores(
    data: Data, options: Options, tested: list[_Tested], target: int, metrics: Sequence[Metric]
) -> tuple[Floats, Floats, Floats, Floats]:
    """Scores the tuned model, the baseline, and any model with only the unpenalised columns.

    It gives folds × models in the first metric: their own scores, and their parts in the whole,
    which differ only if it is pooled. Then repeats × models × metrics, and what each fold counts
    for, as metrics × folds.
    """
    by_fold, parts, by_repeat, counted = [], [], [], []
    scorer, has_r2 = Scorer(data, options, metrics, target), any(m.name == "r2" for m in metrics)
    first = metrics[0]
    for repeat in range(tested[-1].repeat + 1):
        folds = [split for split in tested if split.repeat == repeat]
        bases = [scorer.scores(s.rows, len(s.test), s.eta) for s in folds]
        # metrics × folds × models.
        scores, tests = np.array(bases).transpose(2, 0, 1), [split.test for split in folds]
        totals = data.totals(tests)
        variance = data.variance(tests, options.weighting, target) if has_r2 else np.nan
        means, counts = [], []
        for metric, table in zip(metrics, scores, strict=True):
            if metric.pooled:
                counts.append(fold_counts(totals, options.weighting))
                means.append(scorer.pooled(metric, [split.predictions() for split in folds]))
            else:
                counts.append(fold_weights(metric, table, totals, options.weighting))
                means.append(metric.from_base(pool(table, counts[-1], se=False)[0], variance))
        if not counts[0].any() or (first.pooled and np.isnan(means[0][0])):
            raise unscorable(first)
        if first.of_table is None:
            by_fold.append(first.from_base(scores[0], variance))
            parts.append(by_fold[-1])
        else:
            tables = scorer.tables(first, [split.predictions() for split in folds], counts[0])
            by_fold.append(first.of_table(tables))
            parts.append(pool_tables(first, tables, counts[0])[1])
        by_repeat.append(np.transpose(means))
        counted.append(counts)
    return np.concatenate(by_fold), np.concatenate(parts), np.array(by_repeat), np.hstack(counted)
