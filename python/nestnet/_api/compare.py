"""Several procedures on the same folds and the same loss."""

from collections.abc import Mapping
from typing import Any

from nestnet._assess.call import read_calls, refuses_scoring
from nestnet._assess.intervals.interval import difference_interval
from nestnet._assess.intervals.margins import Evidence
from nestnet._common.types import Seed
from nestnet._diagnostics.diagnostic import warn_of
from nestnet._engine.remote import Inputs, remote_solvers
from nestnet._estimators.base import PenalisedCV
from nestnet._folds.plan import plan_like
from nestnet._inputs.data import Data, PerRow
from nestnet._inputs.options import Options
from nestnet._results.assessment import Assessment
from nestnet._results.comparison import Comparison


@refuses_scoring
def compare(
    models: Mapping[str, PenalisedCV],
    X: Any,
    y: Any,
    *,
    cv: Any = 10,
    groups: Any = None,
    time: Any = None,
    sample_weight: Any = None,
    offset: Any = None,
    strata: Any = None,
    metrics: Any = None,
    horizons: Any = None,
    repeats: int = 1,
    interval: float | None = None,
    random_state: Seed = 0,
    n_jobs: int | None = None,
) -> Comparison:
    """Runs `nested_cv` for several models on one set of outer folds, and ranks them.

    The keywords are those of `nested_cv`. `interval` also gives a paired interval for each model's
    difference from the best. The winner's score is optimistic, since it was selected for being the
    best.

    Parameters
    ----------
    models
        A mapping from names to estimators, which must have the same `scoring` and `weighting`.

    Returns
    -------
    Comparison
        Each model's `Assessment` by name, and their differences.
    """
    if not isinstance(models, Mapping) or len(models) < 2:
        raise TypeError(
            'models must map at least two names to models, as in {"ridge": RidgeCV(), "lasso": '
            f"LassoCV()}}, not {models!r}."
        )
    calls = read_calls(
        list(models.values()), cv, metrics, repeats, interval, random_state, horizons
    )
    if len(set(map(str, models))) < len(models):
        raise ValueError(f"Two of the names {list(models)!r} are the same as text. Rename one.")
    _check_comparable(list(models), every := [call.options for call in calls])
    results: dict[str, Assessment] = {}
    evidence: list[Evidence] = []
    plan, inputs = None, Inputs(X, y, PerRow(sample_weight, groups, time, offset, strata))
    with remote_solvers(inputs, every, n_jobs) as remotes:
        for name, call, remote in zip(models, calls, remotes, strict=True):
            data = Data.read(call.options, *inputs)
            # cv may not give the same splits twice.
            plan = call.plan(data) if plan is None else plan_like(plan, data, call.options)
            results[str(name)], found = call.assess_one(data, plan, remote)
            evidence += found
    warn_of([each for result in results.values() for each in result.diagnostics])
    if interval is None:
        return Comparison(results)
    by_name, best = dict(zip(results, evidence, strict=True)), Comparison(results).best
    paired = {
        name: difference_interval(
            by_name[name], by_name[best], result.score - results[best].score, float(interval)
        )
        for name, result in results.items()
    }
    return Comparison(results, paired | {best: (0.0, 0.0)})


def _check_comparable(names: list[str], every: list[Options]) -> None:
    first = _loss(every[0])
    for name, options in zip(names, every, strict=True):
        for advice, part in _loss(options).items():
            if part != first[advice]:
                raise ValueError(
                    f"The scores of {names[0]!r} and {name!r} cannot be compared, since {advice}."
                )


def _loss(options: Options) -> dict[str, Any]:
    """All that defines a model's score, each part under what to say if it differs."""
    metric = options.scoring
    return {
        "they predict different kinds of y. Compare regressions, classifiers or Cox models": (
            options.family.predicts
        ),
        "their scoring differs. Give every model the same scoring=": (
            metric.name,
            metric.loss,
            metric.function,
        ),
        "their class of interest differs. Give every model the same pos_label=": (
            options.decision.pos_label if metric.of_one_class else None
        ),
        "their weighting differs. Give every model the same weighting=": options.weighting,
        "each has a deviance of its own. Give every model another scoring=": (
            options.scoring.name == "deviance" and options.family.core_arguments()
        ),
    }
