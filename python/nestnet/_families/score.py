"""The user's own score of a whole fold."""

import inspect
import numbers
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from nestnet._common.arguments import choice
from nestnet._common.stored import Stored
from nestnet._common.types import Floats


@dataclass(frozen=True)
class Score(Stored):
    """A function of a whole fold, for `scoring` or `metrics`. Its values are averaged over folds.

    Parameters
    ----------
    function
        `function(y, predictions)`, which returns one number, or NaN to have the fold skipped. Of
        two classes, y is 1 for the class of interest and otherwise 0, and the predictions are its
        probabilities. More classes come as labels and (rows, classes) probabilities. If the rows
        have weights, it is also given `sample_weight=`.
    greater_is_better
        Whether tuning seeks the highest value. By default it does, unless the function's name ends
        in "error", "loss" or "deviance", as those of scikit-learn's losses do.

    Examples
    --------
    >>> from nestnet import Score
    >>> from sklearn.metrics import median_absolute_error, roc_auc_score
    >>> Score(roc_auc_score).greater_is_better, Score(median_absolute_error).greater_is_better
    (True, False)
    """

    function: Callable[..., Any]
    greater_is_better: bool | None = None

    def __post_init__(self) -> None:
        if self.greater_is_better is None:
            named = self.function.func if isinstance(self.function, partial) else self.function
            is_loss = getattr(named, "__name__", "").endswith(("error", "loss", "deviance"))
            vars(self)["greater_is_better"] = not is_loss
        choice("greater_is_better", self.greater_is_better, (True, False))
        function = self.function
        if not (takes(function, None, None) or takes(function, None, None, sample_weight=None)):
            raise TypeError(
                "Score takes a function(y, predictions) that returns one number, such as "
                f"sklearn.metrics.r2_score, not {self.function!r}."
            )


def takes(function: Callable[..., Any], *arguments: Any, **named: Any) -> bool:
    """Whether the function can be called so. Some built-in ones have no signature to check."""
    try:
        inspect.signature(function).bind(*arguments, **named)
    except ValueError:
        return True
    except TypeError:
        return False
    return True


def call_score(score: Score, y: Any, predictions: list[Floats], weights: Floats | None) -> Floats:
    """The function's value for each model. It sees copies of the rows that have weight."""
    used = np.ones(len(y), bool) if weights is None else weights > 0
    if weights is not None and not takes(score.function, None, None, sample_weight=None):
        raise TypeError(
            "The rows have weights, from sample_weight, class_weight or counts, but the function "
            f"of this Score takes no sample_weight: {score.function!r}. Give it that parameter."
        )
    if weights is None and not takes(score.function, None, None):
        weights = np.ones(len(y))
    values = np.full(len(predictions), np.nan)
    for model, predicted in enumerate(predictions if used.any() else ()):
        named = {} if weights is None else {"sample_weight": weights[used]}
        value = score.function(y[used], predicted[used], **named)
        value = value[()] if isinstance(value, np.ndarray) else value
        if not isinstance(value, numbers.Real):
            raise TypeError(
                "The function of a Score must return one number for the whole fold, not "
                f"{type(value).__name__} of length {np.size(value)}. Pass a function that gives "
                "each row's loss as it is, without Score."
            )
        values[model] = value
    return values
