"""Reads y for each family, and turns linear predictors into predictions."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.special import log_expit
from sklearn.exceptions import DataConversionWarning

from . import _core, _frames, _text, _vectors
from ._arguments import warn_caller
from ._types import Floats

REGRESSION = ("gaussian", "poisson", "gamma", "tweedie")
CLASSIFICATION = ("binomial", "multinomial")


def _one_column(y: Any) -> Any:
    shape = getattr(y, "shape", None) or np.asarray(y).shape
    if shape[1:] == (1,) and not _frames.is_frame(y):
        message = "A column-vector y was passed when a 1d array was expected. Pass y.ravel()."
        warn_caller(message, DataConversionWarning)
    elif len(shape) > 1 and shape[1:] != (1,):
        raise ValueError(
            f"y has shape {shape}, but should be a 1d array. Use nested_cv_many for many targets, "
            "and CoxNetCV for times with events."
        )
    return y


def regression(y: Any, rows: int, family: str, power: float) -> Floats:
    values = _vectors.numbers("y", _one_column(y), rows)
    if family != "gaussian" and (wrong := values <= 0 if power >= 2 else values < 0).any():
        raise ValueError(
            f"y must be {'positive' if power >= 2 else 'non-negative'} for family={family!r}, but "
            f"row {wrong.argmax()} has {values[wrong.argmax()]:g}. Fix y, or choose another family."
        )
    _vectors.check_squarable("y", values)
    return values[None]


def classification(y: Any, rows: int, weights: Floats | None) -> tuple[Floats, NDArray[Any]]:
    """Each row's class code, and the classes."""
    classes, codes = _vectors.labels("y", _one_column(y), rows, _text.tidy)
    if isinstance(classes[0], str) and not _vectors.is_categorical(y):
        _text.check_case("y", classes.tolist())
    if classes.dtype.kind == "f" and np.isinf(classes).any():
        raise ValueError("y has an infinite value (inf). Drop that row, or give it a label.")
    if classes.dtype.kind == "f" and len(classes) > 2 and (classes % 1).any():
        raise ValueError(
            "Unknown label type: y is continuous, but LogisticNetCV needs class labels. Use "
            "LassoCV, RidgeCV or ElasticNetCV for numbers."
        )
    if np.count_nonzero(np.bincount(codes, weights)) < 2:
        raise ValueError(
            f"y has only one class{'' if weights is None else ' with a positive sample_weight'}. "
            "A classifier needs rows of at least two classes."
        )
    return codes.astype(np.float64)[None], classes


def untidy_labels(y: Any, codes: Floats, classes: NDArray[Any]) -> NDArray[Any] | None:
    """Each row's label as it was typed, or None if all are spelled as their classes are."""
    if not isinstance(classes[0], str):
        return None
    typed = _vectors.as_array(y).reshape(-1)
    return typed if (typed != classes[codes.astype(np.intp)]).any() else None


def as_typed(classes: NDArray[Any], labels: NDArray[Any]) -> NDArray[Any]:
    """The classes as `labels` spell them, if they do so in one way each; otherwise tidied.

    Predictions then equal the user's labels wherever they can, which other libraries' metrics need.
    """
    typed, tidied = np.unique(labels), _vectors.labels("y", classes, len(classes), _text.tidy)[0]
    return typed if [_text.tidy(label) for label in typed] == tidied.tolist() else tidied


def class_codes(labels: Any, classes: NDArray[Any]) -> list[int]:
    """The position among `classes` of each of `labels`, or −1. Text is matched as levels are."""
    position = {_frames.spelled(label): k for k, label in enumerate(classes)}
    matches = _text.match([_frames.spelled(label) for label in labels], list(position))
    return [
        next((k for k, other in enumerate(classes) if np.all(other == label)), -1)
        if match is None
        else position[match]
        for label, match in zip(labels, matches, strict=True)
    ]


def survival(y: Any, rows: int) -> Floats:
    """The times, then the events."""
    if getattr(getattr(y, "dtype", None), "names", None) and len(y.dtype.names) == 2:
        columns = [y[name] for name in y.dtype.names]
    elif isinstance(y, tuple) and len(y) == 2 and rows != 2:
        columns = list(y)
    elif _frames.is_frame(y) and y.shape[1] == 2:
        columns = [_vectors.as_array(_frames.select(y, [j])) for j in range(2)]
    else:
        array = _vectors.as_array(y)
        if array.ndim != 2 or array.shape[1] != 2:
            raise ValueError(
                f"y has shape {array.shape}. CoxNetCV needs two columns, (time, event), or a "
                "scikit-survival array."
            )
        columns = list(array.T)
    if np.asarray(columns[0]).dtype == bool:
        columns.reverse()
    event = _events(columns[1], rows)
    time = _vectors.durations("The time column of y", columns[0], rows)
    if time.min() < 0:
        raise ValueError(f"y has a negative time in row {time.argmin()}. Times must be 0 or more.")
    return np.stack([time, event])


def _events(column: Any, rows: int) -> Floats:
    rule = "The second column of y must be 1 for an event and 0 for censoring, but"
    array = _vectors.as_array(column)
    items = array.ravel().tolist() if array.dtype.kind in "UO" else []
    if words := sorted({item for item in items if isinstance(item, str)}):
        raise ValueError(
            f"{rule} it holds text: {', '.join(map(repr, words[:4]))}. Pass "
            "(time, status == word), with the word that marks an event."
        )
    timed = array.dtype.kind == "m"
    event = (_vectors.durations if timed else _vectors.numbers)(
        "The event column of y", array, rows
    )
    if (wrong := (event != 0) & (event != 1)).any():
        codes = set(np.unique(event).tolist())
        if codes <= {1, 2}:
            found, fix = (
                "it is coded 1 and 2",
                "If 2 is an event, as in R, pass (time, status == 2).",
            )
        elif codes <= set(range(-1, 5)):
            found = f"it has the codes {', '.join(f'{code:g}' for code in sorted(codes))}"
            fix = "Pass (time, status == code), with the code of the event of interest."
        else:
            found = f"row {wrong.argmax()} has {event[wrong.argmax()]:g}"
            fix = "Pass the columns as (time, event)."
        raise ValueError(f"{rule} {found}. {fix}")
    return event


def offsets(value: Any, rows: int, outputs: int) -> Floats:
    """The offsets as outputs × rows."""
    array = _vectors.numbers("offset", value, rows, flat=outputs == 1)
    if outputs > 1 and array.shape != (rows, outputs):
        raise ValueError(
            f"offset has shape {array.shape}. Give a column for each class: {(rows, outputs)}."
        )
    return np.ascontiguousarray(array.reshape(rows, outputs).T)


def log_probabilities(eta: Floats) -> Floats:
    """From outputs × rows, rows × classes. Accurate where a probability rounds to 0 or to 1."""
    if len(eta) == 1:
        return np.stack([log_expit(-eta[0]), log_expit(eta[0])], axis=-1)
    shifted = eta - eta.max(axis=0)
    # The likeliest class adds exactly 1 to the sum, which log1p keeps apart from the others.
    others = np.exp(shifted)
    others[eta.argmax(axis=0), np.arange(eta.shape[1])] = 0
    return np.asarray((shifted - np.log1p(others.sum(axis=0))).T)


def mean(family: str, eta: Floats) -> Floats:
    """From outputs × rows, the predictions: a row of probabilities for each row, for classes."""
    name = family if family in (*CLASSIFICATION, "gaussian", "cox") else "tweedie"
    means = _core.Family(name, classes=len(eta)).mean(np.ascontiguousarray(eta))
    means = means.reshape(-1, *eta.shape[1:])
    return np.moveaxis(means, 0, -1) if family in CLASSIFICATION else means[0]
