"""What a family, and the response that it reads, tell the rest of the package."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple

import numpy as np
from numpy.typing import NDArray
from sklearn.exceptions import DataConversionWarning

from nestnet._bridge import Family as CoreFamily, Outcomes
from nestnet._columns import frames, vectors
from nestnet._common.arguments import warn_caller
from nestnet._common.types import Floats, Positions, Rows


@dataclass(frozen=True)
class Family(ABC):
    """How y is read, the link, the metrics, and the words for them in a report."""

    #: As in `Path.family`, and as a report begins.
    name: ClassVar[str]
    title: ClassVar[str]
    #: The kind of y. Only families that predict the same kind can be compared.
    predicts: ClassVar[str]
    #: The metrics that are reported by default, and those that must be asked for.
    metrics: ClassVar[tuple[str, ...]]
    more_metrics: ClassVar[tuple[str, ...]] = ()
    default_scoring: ClassVar[str] = "deviance"
    #: A metric that is the deviance up to a factor, which then need not be computed.
    same_as_deviance: ClassVar[str | None] = None
    #: The kinds of plot that show its held-out predictions.
    views: ClassVar[tuple[str, ...]]

    #: Whether the core can fit many targets in one task.
    batches_targets: ClassVar[bool] = False
    #: Whether the number of linear predictors is known before y is read.
    fixed_outputs: ClassVar[bool] = True
    log_link: ClassVar[bool] = False
    #: Whether the loss can fall for ever as coefficients grow, as with separable classes.
    separable: ClassVar[bool] = False
    #: Whether adding one number to all the linear predictors of a row changes nothing.
    centres_intercepts: ClassVar[bool] = False
    #: Whether y has a column for each linear predictor.
    has_responses: ClassVar[bool] = False
    #: Whether a hazard is fitted beside the coefficients, in the place of an intercept.
    has_hazard: ClassVar[bool] = False

    @abstractmethod
    def read(self, y: Any, rows: int, weights: Floats | None) -> "Response":
        """Checks y. The response may have a more specific family than this one."""

    def core_arguments(self) -> dict[str, Any]:
        """The name and the parameters of the core's family. They define the deviance."""
        return {"name": self.name}

    def core(self, outputs: int = 1) -> CoreFamily:
        return CoreFamily(**self.core_arguments(), classes=outputs)

    def needs_training_rows(self, metric: str | None) -> bool:
        """Whether a fold's score in one of the core's metrics involves its training rows too."""
        return metric is not None and self.core().needs_training_rows(metric)

    def mean(self, eta: Floats) -> Floats:
        """The inverse link, from outputs × ... to classes (or 1) × ..."""
        return self.core(len(eta)).mean(np.ascontiguousarray(eta)).reshape(-1, *eta.shape[1:])

    def predictions(self, eta: Floats) -> Floats:
        """From outputs × rows, the predictions as users get them."""
        return np.asarray(self.mean(eta)[0])

    def details(self) -> list[str]:
        """Its parameters, in a report's words."""
        return []

    def describe(self, y: NDArray[Any], classes: Any) -> list[str]:
        """What a report says of y, which is as `Response.observed` gives it."""
        return []

    def prediction_table(
        self, y: NDArray[Any], predictions: Floats, classes: Any
    ) -> dict[str, Any]:
        return {"observed": y, "predicted": predictions}


class Giveaway(NamedTuple):
    """A part of y that no column of X should repeat."""

    name: str
    values: Floats
    is_label: bool


@dataclass(frozen=True, eq=False)
class Response(ABC):
    """A checked y, for one target or a batch of them."""

    family: Family

    #: What rows of the `scarce` kinds have, in an error's words.
    scarce_words: ClassVar[str] = ""

    @property
    @abstractmethod
    def matrix(self) -> Floats:
        """The layout that the core reads, with a column for each row."""

    @abstractmethod
    def take(self, rows: Positions) -> "Response": ...

    @abstractmethod
    def observed(self, rows: Rows, target: int = 0) -> NDArray[Any]:
        """y as users' functions and results get it."""

    @property
    def targets(self) -> int:
        return 1

    @property
    def outputs(self) -> int:
        """The linear predictors of a row."""
        return 1

    @property
    def output_names(self) -> NDArray[Any] | None:
        """Their classes or responses, if there are several."""
        return None

    @property
    def stratify_by(self) -> Positions | None:
        """A code for each row, on which shuffled folds are balanced."""
        return None

    def within(self, strata: Any) -> "Response":
        """The same y, with a baseline hazard for each of the `strata` that the user gave."""
        if strata is not None:
            raise ValueError(
                "strata gives each stratum its own baseline hazard, which only CoxNetCV has. Leave "
                "it out: pass groups= to hold out whole groups, or put the column in X."
            )
        return self

    def read_offset(self, offset: Any) -> Floats | None:
        """The offsets that the user gave, as outputs × rows."""
        frames.check_order("offset", offset, self.output_names)
        return vectors.offsets(offset, self.matrix.shape[1], self.outputs)

    def outcomes(self, weights: Floats | None = None, offset: Floats | None = None) -> Outcomes:
        return Outcomes(self.family.core(self.outputs), self.matrix, weights, offset)

    def for_splitter(self, rows: Positions) -> NDArray[Any]:
        """The y that a scikit-learn splitter is handed."""
        return self.observed(rows)

    def scarce(self, rows: Positions) -> list[Positions]:
        """Those of `rows` of each kind that a score needs enough of."""
        return []

    def signature(self, target: int) -> Floats:
        """A number for each row, which is equal for equal responses."""
        return np.asarray(self.matrix[target])

    def giveaways(self, target: int) -> list[Giveaway]:
        return [Giveaway("the response", self.signature(target), self.stratify_by is not None)]

    def null_residuals(self, rows: Positions, target: int) -> Floats:
        """The residuals of a model with no columns, up to a constant: any number of them × rows."""
        return self.signature(target)[None, rows]


def one_column(y: Any) -> Any:
    shape = getattr(y, "shape", None) or np.asarray(y).shape
    if shape[1:] == (1,) and not frames.is_frame(y):
        message = "A column-vector y was passed when a 1d array was expected. Pass y.ravel()."
        warn_caller(message, DataConversionWarning)
    elif len(shape) > 1 and shape[1:] != (1,):
        raise ValueError(
            f"y has shape {shape}, but should be a 1d array. Use fit_many or nested_cv_many for "
            "many targets, MultiTaskNetCV for responses that share their columns, and CoxNetCV for "
            "times with events."
        )
    return y
