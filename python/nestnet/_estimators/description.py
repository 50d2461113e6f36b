"""A fitted model's procedure in words."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from nestnet._display.layout import counted, number, shortened
from nestnet._estimators.attributes import Attributes


def procedure(model: Attributes) -> str:
    return f"{model_words(model)} {_grid(model)}"


def _candidates(values: Any) -> str:
    """The candidates of a setting."""
    words = [number(value) for value in np.ravel(values)]
    return words[0] if len(words) == 1 else f"{', '.join(words[:-1])} or {words[-1]}"


def model_words(model: Attributes) -> str:
    """The family, the penalty and the steps."""
    ratios = set(np.ravel(model.l1_ratio).tolist())
    mixed = f"elastic net (l1_ratio {_candidates(model.l1_ratio)})"
    penalty = "lasso" if ratios == {1} else "ridge" if ratios == {0} else mixed
    details = {
        "class weights": getattr(model, "class_weight", None) is not None,
        "an offset": model._fitted.path.uses_offset,
        "no intercept": not model.fit_intercept,
        "penalty factors": model.penalty_factor is not None,
        "bounds": model.bounds is not None,
    }
    extras = model._family().details() + [detail for detail, applies in details.items() if applies]
    if model.relax is not None:
        extras.append(f"relax {_candidates(model.relax)}")
    return (
        f"{model._fitted.family.title} {penalty}"
        + (f" with {', '.join(extras)}" if extras else "")
        + f', in the "{model.convention}" convention. Steps in each training set: '
        + f"{', '.join(_steps(model))}."
    )


def _steps(model: Attributes) -> Iterator[str]:
    if model.preprocess is not None:
        yield shortened(" ".join(repr(model.preprocess).split()), 70)
    if levels := model._fitted.path.encoding.levels:
        yield f"one-hot encode {counted(len(levels), 'column')}"
    if model.impute is not None:
        yield f"impute the {model.impute}"
    if model.screen is not None:
        yield f"keep the top {_candidates(model.screen)} columns by {model.screen_by}"
    if model.standardize:
        yield "standardize"
    yield "fit"


def _grid(model: Attributes) -> str:
    """The candidates and the rule."""
    if model.curve_ is None:
        return f"Lambda is fixed at {number(model.lambda_)}."
    lambdas = np.unique(model.curve_.lambdas)
    grid = (
        f"{counted(len(lambdas), 'lambda')} from {number(lambdas[-1], 3)} to "
        f"{number(lambdas[0], 3)}"
    )
    rule = (
        f"the rule {getattr(model.rule, '__name__', type(model.rule).__name__)}"
        if callable(model.rule)
        else {"min": 'the best score ("min")', "1se": 'the one-standard-error rule ("1se")'}[
            model.rule
        ]
    )
    if model.lambdas is None:
        return f"Tuned by {rule} on an automatic grid (for the final model, {grid})."
    return f"Tuned by {rule} on a given grid of {grid}."
