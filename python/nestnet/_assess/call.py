"""What the entry points read alike: the model, and how it is to be assessed."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import wraps
from typing import Any, Generic, ParamSpec, TypeVar

import numpy as np
from sklearn.pipeline import Pipeline

from nestnet._assess.intervals.interval import Interval
from nestnet._assess.intervals.margins import Evidence
from nestnet._assess.outer import assess
from nestnet._common.arguments import draw_seed
from nestnet._common.stored import changed
from nestnet._common.types import Seed
from nestnet._diagnostics.of_fit import check_fits
from nestnet._display.progress import Progress
from nestnet._engine.dispatch import Engine, Solver
from nestnet._estimators.attributes import learned
from nestnet._estimators.base import Estimator, PenalisedCV
from nestnet._families.horizon_scores import check_horizons, read_horizons
from nestnet._families.metrics import Metric, find_metric
from nestnet._folds.plan import Plan, make_plan, tuning_splits
from nestnet._folds.policy import Policy
from nestnet._inputs.data import Data
from nestnet._inputs.options import Options
from nestnet._results.assessment import Assessment
from nestnet._tuning.tune import tune

#: The methods whose work a nested run does itself.
_BYPASSED = ("fit", "predict", "predict_proba", "decision_function")

_Arguments = ParamSpec("_Arguments")
_Result = TypeVar("_Result")


@dataclass(frozen=True)
class Call(Generic[Estimator]):
    """All of a nested run but its data."""

    #: An unfitted copy, whose parameters the fitted models share.
    model: Estimator
    options: Options
    cv: Any
    #: The metrics to report, with the model's `scoring` first.
    metrics: Sequence[Metric]
    repeats: int
    interval: float | None
    #: Draws the outer folds, and those of the interval.
    seed: int
    horizons: tuple[float, ...]
    #: False if the model is only to be tuned and fitted. Its plans then have no outer splits.
    nested: bool = True

    def plan(self, data: Data) -> Plan:
        if self.nested:
            return make_plan(data, self.options, self.cv, self.repeats, self.seed)
        return Plan([], [], tuning_splits(data, self.options), None, Policy.of_data(data))

    def fit(self, engine: Engine, plan: Plan) -> list[Estimator]:
        """A fitted model for each target."""
        (outcomes,) = tune(engine, plan.runs)
        pairs = zip(outcomes, check_fits(engine, outcomes), strict=True)
        return [changed(self.model, **learned(self.options, *pair)) for pair in pairs]

    def assess(
        self, engine: Engine, plan: Plan, *, fold_paths: bool
    ) -> tuple[list[Assessment[Estimator]], list[Evidence]]:
        """An assessment for each target and, with `interval`, the evidence for each one's score."""
        data, level = engine.data, self.interval
        if self.horizons:
            check_horizons(self.horizons, data.response.observed(data.weighted_rows()))
        check_calibration(self.metrics, data.response.outputs)
        interval = None if level is None else Interval(engine, plan, level, self.seed)
        results = assess(self.model, engine, plan, self.metrics, fold_paths, self.horizons)
        return results, interval.add_to(results, self.metrics, self.horizons) if interval else []

    def assess_one(
        self, data: Data, plan: Plan, remote: Solver | None = None
    ) -> tuple[Assessment[Estimator], list[Evidence]]:
        with Progress(self.options.progress) as progress:
            engine = Engine(data, self.options, progress, remote)
            (result,), evidence = self.assess(engine, plan, fold_paths=True)
        return result, evidence


def refuses_scoring(entry: Callable[_Arguments, _Result]) -> Callable[_Arguments, _Result]:
    """Tells those who come from scikit-learn's `cross_validate` where `scoring` goes."""

    @wraps(entry)
    def checked(*arguments: _Arguments.args, **named: _Arguments.kwargs) -> _Result:
        if "scoring" in named:
            raise TypeError(
                f"{entry.__name__} has no scoring, since the model is assessed by the score that "
                'tunes it. Give that to the model, as in LassoCV(scoring="mae"), and any other '
                "scores to report as metrics=."
            )
        return entry(*arguments, **named)

    return checked


def read_calls(
    models: Sequence[Estimator],
    cv: Any,
    metrics: Any,
    repeats: int,
    interval: float | None,
    random_state: Seed,
    horizons: Any = None,
) -> list[Call[Estimator]]:
    """A call for each model, all with one seed."""
    every, seed = [_read_options(model) for model in models], draw_seed(random_state)
    return [
        Call(
            model._unfitted(),
            options,
            cv,
            read_metrics(metrics, options),
            repeats,
            interval,
            seed,
            read_horizons(horizons, options.family),
        )
        for model, options in zip(models, every, strict=True)
    ]


def rereadable(cv: Any) -> Any:
    """`cv`, for a call that plans more than once."""
    return list(cv) if isinstance(cv, Iterator) else cv


def _read_options(model: Any) -> Options:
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
    if method := model._overridden(_BYPASSED):
        raise TypeError(
            f"model is a {type(model).__name__} that overrides {method}. Nested runs fit and "
            "predict all their folds at once without calling it, so the score would be that of "
            "another model. Transform y before the call, give steps on X as preprocess= and a "
            "loss as scoring=, or use scikit-learn's cross_validate."
        )
    return model._options_to_fit()


def check_calibration(metrics: Sequence[Metric], outputs: int) -> None:
    if outputs > 1 and (names := [metric.name for metric in metrics if metric.only_reported]):
        raise ValueError(
            f"metrics has {names[0]!r}, which needs one linear predictor, but y has {outputs} "
            'classes. Leave it out, and see result.plot("calibration") for each class.'
        )


def read_metrics(metrics: Any, options: Options) -> list[Metric]:
    family, likeliest = options.family, options.decision.picks_likeliest
    if metrics is None:
        repeated = "deviance" if family.same_as_deviance else None
        metrics = [name for name in family.metrics if name != repeated]
        metrics += () if likeliest else ("sensitivity", "specificity")
    listed = [metrics] if isinstance(metrics, str) or not np.iterable(metrics) else metrics
    others = [find_metric(metric, family, "metrics", likeliest) for metric in listed]
    chosen: dict[str, Metric] = {}
    for metric in (options.scoring, *others):
        if chosen.setdefault(metric.name, metric) != metric:
            raise ValueError(
                f"metrics has two different losses named {metric.name!r}. Define them with def."
            )
    return list(chosen.values())
