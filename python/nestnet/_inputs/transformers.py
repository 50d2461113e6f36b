"""Handles the user's `preprocess`: its seeds, its output, and what it is made of."""

import numbers
from collections.abc import Iterator
from functools import partial
from typing import Any

from sklearn.base import OneToOneFeatureMixin, clone
from sklearn.feature_extraction.text import CountVectorizer, HashingVectorizer
from sklearn.feature_selection import SelectorMixin, mutual_info_classif, mutual_info_regression
from sklearn.model_selection import KFold, StratifiedKFold
from sklearn.preprocessing import OneHotEncoder, OrdinalEncoder, TargetEncoder
from sklearn.utils import get_tags
from sklearn.utils.multiclass import type_of_target

from nestnet._columns import frames


def _parts(transformer: Any) -> list[Any]:
    """The transformer, and its parameters and steps at any depth. Of a list, those of each."""
    if isinstance(transformer, list | tuple):
        return [part for each in transformer if each is not None for part in _parts(each)]
    return [transformer, *transformer.get_params().values()]


def check_documents(transformer: Any, X: Any) -> None:
    """A vectorizer iterates over X, and so would read the names of a frame's columns as texts."""
    first = getattr(transformer, "steps", [(None, transformer)])[0][1]
    if not isinstance(first, CountVectorizer | HashingVectorizer):
        return
    if isinstance(X, str):
        raise ValueError("X is a single text. Pass a list of texts, as in [text].")
    if frames.is_frame(X):
        raise ValueError(
            f"{type(first).__name__} in preprocess reads one column of texts, but X is a data "
            "frame. Pass that column as a series, as in X[name], or use a ColumnTransformer."
        )


def seeded(transformer: Any, seed: int, y: Any) -> Any:
    """A clone in which all that would draw on NumPy's global generator has `seed`."""
    transformer = clone(transformer)
    parameters = transformer.get_params()
    unset = [k for k, v in parameters.items() if k.split("__")[-1] == "random_state" and v is None]
    transformer.set_params(**dict.fromkeys(unset, seed))
    for part in _parts(transformer):
        if hasattr(part, "get_n_splits"):
            if getattr(part, "random_state", seed) is None and getattr(part, "shuffle", True):
                part.random_state = seed
        elif isinstance(part, TargetEncoder) and _shuffles_unseeded(part):
            kind = type_of_target(y) if part.target_type == "auto" else part.target_type
            splitter = KFold if kind == "continuous" else StratifiedKFold
            part.cv = splitter(part.cv, shuffle=True, random_state=seed)
        elif getattr(part, "score_func", None) in (mutual_info_classif, mutual_info_regression):
            part.score_func = partial(part.score_func, random_state=seed)
    return transformer


def _shuffles_unseeded(encoder: TargetEncoder) -> bool:
    """From scikit-learn 1.9, a count of folds shuffles, and only a splitter can carry a seed."""
    return (
        isinstance(encoder.cv, numbers.Integral)
        and getattr(encoder, "random_state", "deprecated") == "deprecated"
        and bool(getattr(encoder, "shuffle", True))
    )


def is_thread_safe(transformer: Any) -> bool:
    """Whether it is scikit-learn's code throughout, and holds no model, as `SelectFromModel` does.

    liblinear and libsvm each have one random generator for the whole process.
    """
    return all(
        str(getattr(part, "__module__", "")).startswith("sklearn.")
        and (hasattr(part, "transform") or not hasattr(part, "predict"))
        for part in _parts(transformer)
        if hasattr(part, "fit") or callable(part)
    )


def encodes_levels(transformer: Any) -> bool:
    encoders = (OneHotEncoder, OrdinalEncoder, TargetEncoder)
    return any(isinstance(part, encoders) for part in _parts(transformer))


def selects(transformer: Any) -> bool:
    return any(isinstance(part, SelectorMixin) for part in _parts(transformer))


def ends_in_selector(transformer: Any) -> bool:
    """Whether each column of its output is one that a selector kept, perhaps rescaled."""
    steps = [step for _, step in getattr(transformer, "steps", [(None, transformer)])]
    moving = [step for step in steps if not isinstance(step, OneToOneFeatureMixin)]
    return bool(moving) and isinstance(moving[-1], SelectorMixin)


def names_before_selection(transformer: Any) -> Iterator[str]:
    """The names that the selectors of a fitted pipeline chose among."""
    for k, (_, step) in enumerate(getattr(transformer, "steps", ())):
        earlier = [part for _, part in transformer.steps[:k]]
        named = all(hasattr(part, "get_feature_names_out") for part in earlier)
        if k and named and isinstance(step, SelectorMixin):
            yield from transformer[:k].get_feature_names_out()


def takes_nan(transformer: Any, imputes: bool) -> bool:
    """Whether some step can remove NaN, or all let it through to a model that `imputes`."""
    if isinstance(transformer, list | tuple):
        return all(takes_nan(each, imputes) for each in transformer)
    if not hasattr(transformer, "get_params"):
        return imputes
    through = imputes
    for step in _parts(transformer):
        is_step = hasattr(step, "transform") and hasattr(step, "__sklearn_tags__")
        if is_step and not any(hasattr(part, "transform") for part in _parts(step)[1:]):
            tags = get_tags(step)
            accepts = tags.input_tags.allow_nan or tags.no_validation
            keeps = isinstance(step, OneToOneFeatureMixin | SelectorMixin)
            if accepts and (not keeps or encodes_levels(step)):
                return True
            through &= accepts
    return through
