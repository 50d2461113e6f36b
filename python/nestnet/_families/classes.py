"""Class labels, or counts of two outcomes: the binomial and multinomial families."""

import re
from collections import Counter
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.special import log_expit

from nestnet._columns import frames, text, vectors
from nestnet._columns.alignment import is_columns
from nestnet._common.types import Floats, Positions, Rows
from nestnet._display.layout import counted, shortened
from nestnet._families.base import Family, Giveaway, Response, one_column

#: The most classes that a report counts.
_COUNTED = 10
#: Words that give away a column in the wrong place: for the first column, and for the second.
_NEITHER = r"trials?|totals?|time|duration"
_MISPLACED = (rf"success(es)?|{_NEITHER}", rf"failures?|{_NEITHER}")
_SHARES = " For shares of n trials, pass the counts (failures, successes): (n * (1 - y), n * y)."


@dataclass(frozen=True, eq=False)
class Classes(Response):
    classes: NDArray[Any]
    #: Each row's position among the classes.
    codes: Positions
    #: Each row's label as the user typed it, if any has stray spaces or another Unicode form.
    typed: NDArray[Any] | None

    scarce_words = "with each class"

    @cached_property
    def matrix(self) -> Floats:
        return self.codes.astype(np.float64)[None]

    @property
    def outputs(self) -> int:
        return 1 if len(self.classes) == 2 else len(self.classes)

    @property
    def output_names(self) -> NDArray[Any] | None:
        return self.classes if self.outputs > 1 else None

    @property
    def stratify_by(self) -> Positions:
        return self.codes

    def take(self, rows: Positions) -> "Classes":
        typed = None if self.typed is None else self.typed[rows]
        return replace(self, codes=self.codes[rows], typed=typed)

    def observed(self, rows: Rows, target: int = 0) -> NDArray[Any]:
        return self.classes[self.codes[rows]]

    def scarce(self, rows: Positions) -> list[Positions]:
        return [rows[self.codes[rows] == code] for code in np.unique(self.codes[rows])]

    def null_residuals(self, rows: Positions, target: int) -> Floats:
        return np.asarray(self.codes[rows] == np.arange(len(self.classes))[:, None], np.float64)

    def spelled_in(self, rows: Rows) -> NDArray[Any]:
        """The classes as these rows spell them, if they do so in one way each; otherwise tidied.

        Predictions then equal the user's labels where they can, as other libraries' metrics need.
        """
        if self.typed is None:
            return self.classes
        typed = np.unique(self.typed[rows])
        tidied = vectors.labels("y", self.classes, len(self.classes), text.tidy)[0]
        spelled, codes = vectors.labels("y", typed, len(typed), text.tidy)
        same = np.array_equal(spelled[codes], tidied)
        return typed if same else tidied


@dataclass(frozen=True, eq=False)
class Trials(Classes):
    """Counts of the classes 0 and 1. A row that has both has the code 2.

    The core fits each row's share of successes, with its number of trials as a weight.
    """

    #: rows × (failures, successes).
    counts: Floats

    @classmethod
    def of(cls, counts: Floats) -> "Trials":
        failed, succeeded = counts.T > 0
        return cls(Binomial(), np.arange(2), succeeded * (1 + failed), None, counts)

    @cached_property
    def matrix(self) -> Floats:
        """Each row's share of successes, or 0 if it has no trials."""
        totals = self.counts.sum(axis=1)
        return np.asarray(self.counts[:, 1] / np.where(totals > 0, totals, 1.0))[None]

    def take(self, rows: Positions) -> "Trials":
        return self.of(self.counts[rows])

    def observed(self, rows: Rows, target: int = 0) -> Floats:
        return self.counts[rows]

    def for_splitter(self, rows: Positions) -> NDArray[Any]:
        return self.codes[rows]

    def scarce(self, rows: Positions) -> list[Positions]:
        return [rows[column > 0] for column in self.counts[rows].T]

    def null_residuals(self, rows: Positions, target: int) -> Floats:
        return self.matrix[:, rows]

    def giveaways(self, target: int) -> list[Giveaway]:
        parts = {"the share of successes": self.matrix[0], "the successes": self.counts[:, 1]}
        return [Giveaway(name, values, False) for name, values in parts.items()]


class Classification(Family):
    """Reading y settles whether it is binomial or multinomial."""

    predicts = "classes"
    metrics = ("log_loss", "error", "brier", "auc", "deviance")
    more_metrics = (
        *("average_precision", "balanced_accuracy", "mcc", "sensitivity", "specificity"),
        *("precision", "calibration_slope", "calibration_intercept"),
    )
    default_scoring = same_as_deviance = "log_loss"
    views = ("roc", "precision_recall", "calibration", "decision")
    fixed_outputs, separable = False, True

    def read(self, y: Any, rows: int, weights: Floats | None) -> Classes:
        if has_counts(y):
            counts = read_counts(y, rows)
            _check_both_outcomes(counts, weights)
            return Trials.of(counts)
        classes, codes = vectors.labels("y", one_column(y), rows, text.tidy)
        if isinstance(classes[0], str | bytes) and not vectors.is_categorical(y):
            text.check_case("y", classes.tolist())
        if classes.dtype.kind == "f" and np.isinf(classes).any():
            raise ValueError("y has an infinite value (inf). Drop that row, or give it a label.")
        if classes.dtype.kind == "f" and len(classes) > 2 and (classes % 1).any():
            raise ValueError(
                "Unknown label type: y is continuous, but LogisticNetCV needs class labels. Use "
                "LassoCV, RidgeCV or ElasticNetCV for numbers."
                + (_SHARES if classes[0] >= 0 and classes[-1] <= 1 else "")
            )
        if np.count_nonzero(np.bincount(codes, weights)) < 2:
            weighted = "" if weights is None else " with a positive sample_weight"
            raise ValueError(
                f"y has only one class{weighted}. A classifier needs rows of at least two classes."
            )
        family = family_of_classes(classes)
        if isinstance(classes[0], str | bytes):
            typed = vectors.as_array(y).reshape(-1)
            if (typed != classes[codes]).any():
                classes = Classes(family, classes, codes, typed).spelled_in(slice(None))
                return Classes(family, classes, codes, typed)
        return Classes(family, classes, codes, None)

    def predictions(self, eta: Floats) -> Floats:
        return self.mean(eta).T

    def prediction_table(
        self, y: NDArray[Any], predictions: Floats, classes: Any
    ) -> dict[str, Any]:
        names = (f"probability_{label}" for label in classes.tolist())
        seen = (
            {"failures": y[:, 0], "successes": y[:, 1]} if y.ndim > 1 else {"observed": y.tolist()}
        )
        return {**seen, **dict(zip(names, predictions.T, strict=True))}


class Binomial(Classification):
    name, title = "binomial", "Logistic"

    def describe(self, y: NDArray[Any], classes: Any) -> list[str]:
        if y.ndim > 1:
            failures, successes = y.sum(axis=0)
            return [
                f"Models the probability of a success ({successes:,.12g} in all), against a "
                f"failure ({failures:,.12g}). Each row is weighted by its trials."
            ]
        first, second = _counts(y, classes)
        return [f"Models the probability of class {second}, against {first}."]


class Multinomial(Classification):
    name, title = "multinomial", "Multinomial"
    centres_intercepts = True

    def describe(self, y: NDArray[Any], classes: Any) -> list[str]:
        counts, end = _counts(y, classes), ", ..." if len(classes) > _COUNTED else "."
        return [f"{counted(len(counts), 'class')}: {', '.join(counts[:_COUNTED])}{end}"]


def family_of_classes(classes: NDArray[Any]) -> Classification:
    return Binomial() if len(classes) == 2 else Multinomial()


def _counts(y: NDArray[Any], classes: NDArray[Any]) -> list[str]:
    sizes = Counter(y.tolist())
    return [f"{class_words(label)} ({counted(sizes[label], 'row')})" for label in classes.tolist()]


def class_words(label: object) -> str:
    return repr(shortened(label)) if isinstance(label, str) else str(label)


def class_codes(labels: Any, classes: NDArray[Any]) -> list[int]:
    """The position among `classes` of each of `labels`, or −1. Text is matched as levels are."""
    position = {frames.spelled(label): k for k, label in enumerate(classes)}
    matches = text.match([frames.spelled(label) for label in labels], list(position))
    return [
        next((k for k, other in enumerate(classes) if np.all(other == label)), -1)
        if match is None
        else position[match]
        for label, match in zip(labels, matches, strict=True)
    ]


def known_classes(y: Any, rows: int, classes: NDArray[Any]) -> Classes:
    """y for a fitted model. It may lack some of the `classes`, but cannot have others."""
    if has_counts(y) and len(classes) == 2:
        return replace(Trials.of(read_counts(y, rows)), classes=classes)
    labels, codes = vectors.labels("y", one_column(y), rows, str)
    known = np.array(class_codes(labels, classes))[codes]
    if known[row := known.argmin()] < 0:
        raise ValueError(
            f"y has {labels.tolist()[codes[row]]!r} in row {row}, but the model's classes are "
            f"{classes.tolist()}. Recode y as it was in training, or leave out such rows."
        )
    return Classes(family_of_classes(classes), classes, known, None)


def log_probabilities(eta: Floats) -> Floats:
    """From outputs × rows, rows × classes. Accurate where a probability rounds to 0 or to 1."""
    if len(eta) == 1:
        return np.stack([log_expit(-eta[0]), log_expit(eta[0])], axis=-1)
    shifted = eta - eta.max(axis=0)
    # The likeliest class adds exactly 1 to the sum, which log1p keeps apart from the others.
    others = np.exp(shifted)
    others[eta.argmax(axis=0), np.arange(eta.shape[1])] = 0
    return np.asarray((shifted - np.log1p(others.sum(axis=0))).T)


def _is_pair(y: Any) -> bool:
    """Whether y is a tuple of two columns."""
    return is_columns(y) and len(y) == 2 and hasattr(y[0], "shape")


def has_counts(y: Any) -> bool:
    return _is_pair(y) or tuple(getattr(y, "shape", None) or np.asarray(y).shape)[1:] == (2,)


def _check_order(names: list[str]) -> None:
    """R's glm takes successes first, and others take the trials. Either would fit without fault."""
    for name, words in zip(names, _MISPLACED, strict=True):
        if re.fullmatch(f"(n|num|number)?[ ._]?({words})", name.strip(), re.IGNORECASE):
            raise ValueError(
                f"y has the columns {names[0]!r} and {names[1]!r}, but two columns are read as "
                "counts of (failures, successes), in that order. Pass those, as an array if they "
                "are in order already. For times and events, use CoxNetCV."
            )


def read_counts(y: Any, rows: int) -> Floats:
    if frames.is_frame(y):
        _check_order(frames.column_names(y, "y"))
    elif _is_pair(y):
        _check_order([str(getattr(column, "name", "")) for column in y])
        y = np.column_stack([vectors.numbers(f"y[{k}]", y[k], rows) for k in (0, 1)])
    counts = vectors.numbers("y", y, rows, flat=False).copy()
    if (negative := (counts < 0).any(axis=1)).any():
        raise ValueError(
            "y has two columns, which are read as counts of (failures, successes), but row "
            f"{negative.argmax()} has {counts[negative.argmax()].min():g}. Give counts of 0 or "
            "more, or one column of labels."
        )
    return counts


def by_outcome(y: NDArray[Any], weights: Floats) -> tuple[Positions, NDArray[Any], Floats]:
    """The position, label and weight of each outcome of each row. `weights` count the trials.

    Labels are returned as they are, since such a row has one outcome.
    """
    if y.ndim == 1:
        return np.arange(len(y)), y, weights
    rows, labels = np.nonzero(y)
    return rows, labels, weights[rows] * y[rows, labels] / y.sum(axis=1)[rows]


def _check_both_outcomes(counts: Floats, weights: Floats | None) -> None:
    present = np.asarray((counts if weights is None else counts[weights > 0]).any(axis=0))
    if not present.all():
        raise ValueError(
            f"y has no {'successes' if present[0] else 'failures'}"
            f"{'' if weights is None else ' with a positive sample_weight'}. Its two columns are "
            "read as (failures, successes), and a classifier needs some of each."
        )
