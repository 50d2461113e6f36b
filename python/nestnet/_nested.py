"""Nested cross-validation."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.pipeline import Pipeline

from . import _diagnostics, _folds, _held_out, _metrics
from ._arguments import seed
from ._assessment import Assessment, Fold
from ._base import PenalisedCV
from ._curve import unscorable
from ._data import Data
from ._engine import Engine
from ._interval import Interval
from ._metrics import Metric
from ._options import Options
from ._progress import Progress
from ._splits import Splits
from ._tuning import Tuned, tune
from ._types import Floats, Positions

#: The methods whose work a nested run does itself.
_BYPASSED = ("fit", "predict", "predict_proba", "decision_function")


def nested_cv(
    model: PenalisedCV,
    X: Any,
    y: Any,
    *,
    cv: Any = 10,
    groups: Any = None,
    time: Any = None,
    sample_weight: Any = None,
    offset: Any = None,
    metrics: Any = None,
    repeats: int = 1,
    interval: float | None = None,
    random_state: Any = 0,
) -> Assessment:
    """Assesses a model's whole procedure, tuning included, on rows that no part of it saw.

    Parameters
    ----------
    model : a nestnet estimator. It is not changed.
    X, y, groups, time, sample_weight, offset : as in `fit`. Groups and time govern both levels.
    cv : the outer folds: a count, "loo", labels, (train, test) pairs, `TimeFolds` or a splitter.
    metrics : names or loss functions to report beside the model's `scoring`. By default, all that
        suit the family.
    repeats : how many times to draw shuffled outer folds.
    interval : a level such as 0.95, for a confidence interval for the final model's score on new
        data. It reruns the procedure on shuffled folds of its own, at about five times the cost.
    random_state : the seed of the outer folds, and of the interval's.
    """
    options = read_options(model)
    data = Data.read(options, X, y, sample_weight, groups, time, offset)
    own_seed = seed(random_state)
    plan = _folds.plan(data, options, cv, repeats, own_seed)
    with Progress(options.progress) as progress:
        engine = Engine(data, options, progress)
        listed = read_metrics(metrics, options)
        (result,) = assess(model._unfitted(), engine, plan, listed, interval, own_seed)
    _diagnostics.warn(result.diagnostics)
    return result


def read_options(model: Any) -> Options:
    if isinstance(model, Pipeline):
        *steps, last = (step for _, step in model.steps)
        listed = ", ".join(" ".join(repr(step).split()) for step in steps)
        call = type(last).__name__ if isinstance(last, PenalisedCV) else "LassoCV"
        raise TypeError(
            "A Pipeline fits its steps outside the model's tuning folds, which leaks. Give them to "
            f"the model instead: nested_cv({call}(preprocess="
            f"{listed if len(steps) == 1 else f'make_pipeline({listed})'}), X, y)."
        )
    if not isinstance(model, PenalisedCV):
        raise TypeError(
            f"model must be a nestnet estimator such as nestnet.LassoCV(), not {model!r}."
        )
    for method in _BYPASSED:
        owner = next((kind for kind in type(model).__mro__ if method in vars(kind)), PenalisedCV)
        if method in vars(model) or owner.__module__.split(".")[0] != "nestnet":
            raise TypeError(
                f"model is a {type(model).__name__} that overrides {method}. Nested runs fit and "
                "predict all their folds at once without calling it, so the score would be that of "
                "another model. Transform y before the call, give steps on X as preprocess= and a "
                "loss as scoring=, or use scikit-learn's cross_validate."
            )
    return Options.of(model)


def read_metrics(metrics: Any, options: Options) -> list[Metric]:
    """The metrics to report, with the model's own first."""
    if metrics is None:
        redundant = options.family in ("gaussian", "logistic")
        others = [
            m
            for m in _metrics.family_metrics(options.family)
            if not (redundant and m.name == "deviance")
        ]
    else:
        listed = [metrics] if isinstance(metrics, str) or not np.iterable(metrics) else metrics
        others = [_metrics.find_metric(metric, options.family, "metrics") for metric in listed]
    chosen: dict[str, Metric] = {}
    for metric in (options.scoring, *others):
        if chosen.setdefault(metric.name, metric) != metric:
            raise ValueError(
                f"metrics has two different losses named {metric.name!r}. Define them with def."
            )
    return list(chosen.values())


@dataclass
class _Tested:
    """One outer split, with each target's outcome. `eta` covers `rows`, the test rows first."""

    repeat: int
    splits: Splits
    index: int
    test: Positions
    rows: Positions
    tuned: list[Tuned]
    eta: Floats
    intercepts: Floats
    #: As `eta`, for the models with only the unpenalised columns.
    unpenalised: Floats | None = None


def assess(
    model: PenalisedCV,
    engine: Engine,
    plan: _folds.Plan,
    metrics: Sequence[Metric],
    interval: float | None = None,
    seed: int = 0,
) -> list[Assessment]:
    """An assessment for each of the engine's targets. `seed` draws the folds of the `interval`.

    The fitted models share the parameters of `model`, which must be an `_unfitted` copy.
    """
    data = engine.data
    pending = None if interval is None else Interval(engine, plan, interval, seed)
    runs = [inner for inners in plan.inner for inner in inners]
    outcomes = tune(engine, runs if plan.final is None else [*runs, plan.final])
    places = [
        (repeat, splits, k) for repeat, splits in enumerate(plan.outer) for k in range(len(splits))
    ]
    tests = [np.flatnonzero(splits.mask(splits.pairs[k][1])) for _, splits, k in places]
    rows = [
        _held_out.scored_rows(data, s, s.pairs[k][0], test)
        for (_, s, k), test in zip(places, tests, strict=True)
    ]
    etas = _held_out.linear_predictors(
        engine,
        [([t.model for t in tuned], own) for tuned, own in zip(outcomes, rows, strict=False)],
    )
    parts = zip(tests, rows, outcomes, etas, _held_out.intercepts(engine, plan.outer), strict=False)
    tested = [
        _Tested(repeat, splits, k, *part)
        for (repeat, splits, k), part in zip(places, parts, strict=True)
    ]
    if outcomes[0][0].unpenalised is not None:
        jobs = [
            ([t.unpenalised for t in fold.tuned if t.unpenalised], fold.rows) for fold in tested
        ]
        for fold, eta in zip(tested, _held_out.linear_predictors(engine, jobs), strict=True):
            fold.unpenalised = eta
    checks = _diagnostics.Checks(engine, plan)
    results = [
        _assessment(model, engine, tested, outcomes[-1][t], t, metrics, checks)
        for t in range(data.targets)
    ]
    if pending is not None:
        pending.add_to(results)
    return results


def _assessment(
    model: PenalisedCV,
    engine: Engine,
    tested: list[_Tested],
    final: Tuned,
    target: int,
    metrics: Sequence[Metric],
    checks: _diagnostics.Checks,
) -> Assessment:
    data, options = engine.data, engine.options
    by_fold, means, weights = _scores(data, options, tested, target, metrics)

    def fit(tuned: Tuned) -> PenalisedCV:
        diagnostics = _diagnostics.of_choice(tuned, options)
        return model._fitted_copy(data, options, tuned, diagnostics)

    folds = []
    for own, scores in zip(tested, by_fold.tolist(), strict=True):
        fitted = fit(own.tuned[target])
        predictions = _held_out.predictions(data, own.test, own.eta[target, :, : len(own.test)])
        folds.append(Fold(own.splits, own.index, own.repeat, fitted, predictions, *scores))
    single = final is tested[0].tuned[target]
    names = [metric.name for metric in metrics]
    nested, baseline, *unpenalised = (
        dict(zip(names, scores, strict=True)) for scores in means.mean(axis=0).tolist()
    )
    result = Assessment(
        score=nested[names[0]],
        scoring=names[0],
        greater_is_better=metrics[0].greater_is_better,
        scores=nested,
        baseline=baseline,
        unpenalised_scores=next(iter(unpenalised), None),
        scored_folds=dict(zip(names, (weights > 0).sum(axis=1).tolist(), strict=True)),
        repeat_scores=means[:, 0, 0].copy(),
        folds=folds,
        model=folds[0].model if single else fit(final),
        tuning_score=None if final.curve is None else float(final.curve.mean[final.index]),
        diagnostics=[],
        sample_weight=None if data.weights is None else data.weights.copy(),
        y=data.observed(slice(None), target).copy(),
        n_groups=None if data.groups is None else int(data.groups.max()) + 1,
    )
    runs = [*(fold.tuned[target] for fold in tested), final]
    result.diagnostics = checks.of_assessment(result, runs, weights[0], target)
    return result


def _scores(
    data: Data, options: Options, tested: list[_Tested], target: int, metrics: Sequence[Metric]
) -> tuple[Floats, Floats, Floats]:
    """The scores of some models: the tuned one, the baseline and any with unpenalised columns.

    They are folds × models in the first metric, and repeats × models × metrics. Last is what each
    fold counts for, as metrics × folds.
    """
    by_fold, means, counted, weights = [], [], [], data.weights
    for repeat in range(tested[-1].repeat + 1):
        folds, bases = [own for own in tested if own.repeat == repeat], []
        for own in folds:
            eta = np.empty((2 + (own.unpenalised is not None), *own.eta.shape[1:]))
            eta[0], eta[1] = own.eta[target], own.intercepts[target, :, None]
            if own.unpenalised is not None:
                eta[2] = own.unpenalised[target]
            bases.append(_held_out.fold_scores(data, metrics, target, own.rows, len(own.test), eta))
        scores, tests = np.array(bases), [own.test for own in folds]
        totals = np.array([len(test) if weights is None else weights[test].sum() for test in tests])
        variance = np.nan
        if any(metric.name == "r2" for metric in metrics):
            variance = _metrics.response_variance(data.y[target], weights, tests, options.weighting)
        by_metric = list(scores.transpose(2, 0, 1))
        pairs = list(zip(metrics, by_metric, strict=True))
        shares = [_metrics.fold_weights(*pair, totals, options.weighting) for pair in pairs]
        if not shares[0].any():
            raise unscorable(metrics[0])
        pooled = [
            _metrics.derive(metric, mean, variance)
            for metric, (mean, _) in zip(
                metrics, _metrics.pool_each(by_metric, shares), strict=True
            )
        ]
        by_fold.append(_metrics.derive(metrics[0], scores[..., 0], variance))
        means.append(np.transpose(pooled))
        counted.append(shares)
    return np.concatenate(by_fold), np.array(means), np.concatenate(counted, axis=1)
