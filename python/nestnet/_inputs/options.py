"""A model's parameters, checked and put in one form."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Literal

import numpy as np

from nestnet._bridge import RIDGE_MIXING, resources
from nestnet._columns.alignment import index_names
from nestnet._common.arguments import array_of, choice, count, draw_seed, positive
from nestnet._families.base import Family
from nestnet._families.decision import Decision
from nestnet._families.metrics import Metric, find_metric
from nestnet._inputs.candidates import Candidates, listed_factors, listed_preprocess
from nestnet._inputs.feature_groups import FeatureGroups, read_groups


@dataclass(frozen=True)
class Options:
    name: str
    family: Family
    class_weight: Any
    decision: Decision
    candidates: Candidates
    cv: Any
    rule: Literal["min", "1se"] | Callable[[Any], int]
    scoring: Metric
    weighting: str
    standardize: bool
    fit_intercept: bool
    impute: str | None
    screen_by: str
    preprocess: Any
    #: None, an array or a dict. It is None too if they come from a function or from a list.
    penalty_factor: Any
    factor_function: Callable[[Any, Any], Any] | None
    feature_groups: FeatureGroups | None
    #: Whether a column, or a group, is penalised by its norm over all the outputs.
    joint: bool
    adaptive: bool
    max_features: int | None
    bounds: tuple[Any, Any] | None
    convention: str
    tol: float
    max_iter: int
    #: As it was given, and what that means here.
    n_threads: int | None
    threads: int
    seed: int
    progress: bool | str
    #: Whether the automatic grid may stop early. A lone path has no held-out rows to stop it.
    stops_early: bool = True
    #: Whether Gaussian ridge takes the method of a block of targets, and so has the same bits.
    always_decompose: bool = False
    #: With a list of `preprocess` or of `penalty_factor`, the options for each pair of them.
    variants: tuple["Options", ...] = ()
    #: Whether these are one of several variants, and so are tuned even at a single candidate.
    has_rivals: bool = False
    #: Whether only the coefficients are wanted, as of the first fits of `adaptive`.
    only_coefficients: bool = False

    @classmethod
    def of(cls, model: Any, family: Family) -> "Options":
        steps = {k: _preprocess(v) for k, v in listed_preprocess(model.preprocess).items()}
        factors = {k: _factors(v) for k, v in listed_factors(model.penalty_factor).items()}
        candidates = Candidates.of(model)
        decision = Decision.of(model)
        if isinstance(model.cv, Iterator):
            raise TypeError("cv is an iterator, which can be read only once. Pass list(cv).")
        options = cls(
            name=type(model).__name__,
            family=family,
            class_weight=_class_weight(getattr(model, "class_weight", None)),
            decision=decision,
            candidates=candidates,
            cv=model.cv,
            rule=model.rule if callable(model.rule) else choice("rule", model.rule, ("min", "1se")),
            scoring=_scoring(model.scoring, family, decision),
            weighting=choice("weighting", model.weighting, ("observation", "fold")),
            standardize=bool(choice("standardize", model.standardize, (True, False))),
            fit_intercept=bool(choice("fit_intercept", model.fit_intercept, (True, False))),
            impute=choice("impute", model.impute, (None, "mean", "median")),
            screen_by=choice("screen_by", model.screen_by, ("association", "variance")),
            preprocess=model.preprocess,
            **factors.get(None, _factors(None)),
            feature_groups=read_groups(model.feature_groups),
            joint=bool(choice("joint", getattr(model, "joint", False), (True, False))),
            adaptive=bool(choice("adaptive", model.adaptive, (True, False))),
            max_features=_max_features(model.max_features, candidates),
            bounds=_bounds(model.bounds),
            convention=choice("convention", model.convention, ("glmnet", "sklearn", "textbook")),
            tol=positive("tol", model.tol),
            max_iter=min(count("max_iter", model.max_iter), 2**31),
            n_threads=model.n_threads,
            threads=count("n_threads", resources.threads_for(model.n_threads)),
            seed=draw_seed(model.random_state),
            progress=choice("progress", model.progress, ("auto", True, False)),
        )
        if None in steps and None in factors:
            return options
        variants = tuple(
            replace(
                options,
                candidates=part,
                preprocess=steps[part.paths[0].preprocess_index],
                has_rivals=len(steps) * len(factors) > 1,
                **factors[part.paths[0].penalty_factor_index],
            )
            for part in candidates.by_variant()
        )
        return replace(options, variants=variants)

    def on_threads(self, threads: int | None = None) -> "Options":
        """On so many threads, or else on those that `n_threads` means in this process."""
        if (threads := threads or resources.threads_for(self.n_threads)) == self.threads:
            return self
        variants = tuple(variant.on_threads(threads) for variant in self.variants)
        return replace(self, threads=threads, variants=variants)

    @cached_property
    def tunes(self) -> bool:
        """Whether there is anything to choose among, or a threshold to choose."""
        lambdas = self.candidates.lambdas
        several = self.has_rivals or len(self.candidates.settings) > 1
        return lambdas is None or len(lambdas) > 1 or several or self.decision.rule is not None


def _scoring(value: Any, family: Family, decision: Decision) -> Metric:
    value = family.default_scoring if value is None else value
    metric = find_metric(value, family, "scoring", decision.picks_likeliest)
    if metric.name == decision.rule:
        other = "specificity" if metric.name == "sensitivity" else "sensitivity"
        raise ValueError(
            f"scoring={metric.name!r} cannot tell candidates apart, since threshold brings each "
            f"to a {metric.name} of {decision.value:g}. Tune by {other!r}, or leave scoring out."
        )
    return metric


def _preprocess(value: Any) -> Any:
    if isinstance(value, type):
        raise TypeError(f"preprocess has the class {value.__name__}. Pass {value.__name__}().")
    if value is not None and not all(hasattr(value, m) for m in ("fit_transform", "transform")):
        raise TypeError(
            "preprocess must be a scikit-learn transformer such as PCA(), or a list of them to "
            f"tune, not {value!r}. For steps in turn, use make_pipeline."
        )
    return value


def _factors(value: Any) -> dict[str, Any]:
    """The fields of `Options` for one candidate of `penalty_factor`."""
    if callable(value):
        return {"penalty_factor": None, "factor_function": value}
    return {
        "penalty_factor": per_column("penalty_factor", value, 0, np.inf),
        "factor_function": None,
    }


def _max_features(value: Any, candidates: Candidates) -> int | None:
    if value is None:
        return None
    if (least := min(path.l1_ratio for path in candidates.paths)) < RIDGE_MIXING:
        raise ValueError(
            f"max_features needs a penalty that selects columns, and l1_ratio {least:g} is ridge, "
            "which keeps them all. Use the lasso or the elastic net, or give screen=."
        )
    return count("max_features", value)


def per_column(name: str, value: Any, low: float, high: float) -> Any:
    """None, an array, or a dict by name. A series is a mapping, unless its index is 0, 1, ..."""
    if (names := index_names(value)) is not None:
        given, value = value, value.to_dict()
        if len(value) < len(names) and given.ndim == 1:
            for key, item in given.items():
                if np.isscalar(item) and item != value[key]:
                    raise ValueError(f"{name} has several values for {key!r}. Give it one number.")
    if isinstance(value, Mapping):
        if several := [k for k, v in value.items() if np.ndim(v)]:
            raise ValueError(f"{name} has several values for {several[0]!r}. Give it one number.")
        return {
            str(k): float(array_of(f"{name} for {k!r}", v, low, high, finite=False))
            for k, v in value.items()
        }
    return None if value is None else array_of(name, value, low, high, finite=False)


def _bounds(value: Any) -> tuple[Any, Any] | None:
    if value is None:
        return None
    pairs = value.values() if isinstance(value, Mapping) else [value]
    if not all(hasattr(pair, "__len__") and len(pair) == 2 for pair in pairs):
        raise ValueError(
            f"bounds must be (lower, upper), or a mapping from names to such pairs, not {value!r}."
        )
    if isinstance(value, Mapping):
        value = [
            {k: pair[end] for k, pair in value.items() if pair[end] is not None} for end in (0, 1)
        ]
    lower, upper = value
    return (
        per_column("The lower side of bounds", -np.inf if lower is None else lower, -np.inf, 0),
        per_column("The upper side of bounds", np.inf if upper is None else upper, 0, np.inf),
    )


def _class_weight(value: Any) -> Any:
    if isinstance(value, Mapping):
        return {label: float(array_of("class_weight", w, 0, np.inf)) for label, w in value.items()}
    return choice("class_weight", value, (None, "balanced"))
