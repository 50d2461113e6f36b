"""Reads y for each family, and turns linear predictors into predictions."""

import warnings
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.special import expit, softmax
from sklearn.exceptions import DataConversionWarning

from . import _frames, _vectors
from ._types import Floats

REGRESSION = ("gaussian", "poisson", "gamma", "tweedie")
CLASSIFICATION = ("binomial", "multinomial")


def _one_column(y: Any) -> Any:
    shape = getattr(y, "shape", None) or np.asarray(y).shape
    if shape[1:] == (1,) and not _frames.is_frame(y):
        message = "A column-vector y was passed when a 1d array was expected. Pass y.ravel()."
        warnings.warn(message, DataConversionWarning, stacklevel=2)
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
    classes, codes = _vectors.labels("y", _one_column(y), rows)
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
    time, event = (_vectors.numbers("y", column, rows) for column in columns)
    if (wrong := (event != 0) & (event != 1)).any():
        raise ValueError(
            f"The second column of y must be 1 for an event and 0 for censoring, but row "
            f"{wrong.argmax()} has {event[wrong.argmax()]:g}. Pass the columns as (time, event)."
        )
    if time.min() < 0:
        raise ValueError(f"y has a negative time in row {time.argmin()}. Times must be 0 or more.")
    return np.stack([time, event])


def offsets(value: Any, rows: int, outputs: int) -> Floats:
    """The offsets as outputs × rows."""
    array = _vectors.numbers("offset", value, rows, flat=outputs == 1)
    if outputs > 1 and array.shape != (rows, outputs):
        raise ValueError(
            f"offset has shape {array.shape}. Give a column for each class: {(rows, outputs)}."
        )
    return np.ascontiguousarray(array.reshape(rows, outputs).T)


def mean(family: str, eta: Floats) -> Floats:
    """From outputs × rows, the predictions: a row of probabilities for each row, for classes."""
    if family == "multinomial":
        return np.asarray(softmax(eta.T, axis=-1))
    if family == "binomial":
        return np.stack([expit(-eta[0]), expit(eta[0])], axis=-1)
    if family in ("gaussian", "cox"):
        return np.asarray(eta[0])
    with np.errstate(over="ignore"):
        return np.asarray(np.exp(eta[0]))
