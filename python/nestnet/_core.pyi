"""The Rust core. `rust/core` documents the meaning of each field."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, Final, final

import numpy as np
from numpy.typing import NDArray
from typing_extensions import Self

from nestnet._bridge.calls import Prediction, RidgeTask, Task
from nestnet._bridge.matrix import Span
from nestnet._common.types import Codes, Floats

__all__ = [
    "DEBUG_BUILD",
    "DECADE",
    "RIDGE_MIXING",
    "Audit",
    "Category",
    "Coefficients",
    "ColumnRangeError",
    "Demand",
    "Description",
    "Family",
    "Fit",
    "Footprint",
    "Hazard",
    "Lattice",
    "Leg",
    "Matrix",
    "Outcomes",
    "Problem",
    "Report",
    "Request",
    "RidgeReport",
    "WarmStart",
    "idle_threads",
    "lattice",
    "pool",
    "predict",
    "run",
    "run_ridge",
    "score_targets",
    "usable_cores",
]

DEBUG_BUILD: Final[bool]
#: Lattice points in a decade.
DECADE: Final[int]
#: An l1_ratio under this counts as ridge on the automatic grid.
RIDGE_MIXING: Final[float]

class ColumnRangeError(ValueError):
    """Its argument is the position of a column whose squares overflow or underflow."""

@final
class Audit:
    """The NaNs and the infinities in each column, and a hash of each row."""

    missing: Codes
    infinite: Codes
    hashes: NDArray[np.uint64]

@final
class Category:
    """Each row's level, as a code below `levels`."""

    def __new__(cls, codes: Codes, levels: int) -> Self: ...

@final
class Matrix:
    @staticmethod
    def dense(array: NDArray[np.floating[Any] | np.int8 | np.uint8]) -> Matrix: ...
    @staticmethod
    def from_columns(columns: Sequence[NDArray[Any]]) -> Matrix: ...
    @staticmethod
    def sparse(
        rows: int, starts: NDArray[np.uintp], indices: Codes, values: NDArray[Any]
    ) -> Matrix: ...
    @staticmethod
    def calls(
        packed: NDArray[np.uint8], samples: Codes, variants: Codes, flipped: NDArray[np.bool_]
    ) -> Matrix:
        """Some samples and variants of `packed`: variants × bytes, in the codes of a .bed file."""
    def with_levels(
        self, places: Sequence[int], categories: Sequence[Category], levels: Sequence[Sequence[int]]
    ) -> Matrix:
        """These columns with `categories` among them, at ascending `places` before encoding.

        Each has a 0/1 column for each of its `levels`. Any other level gets their average effect.
        """
    @staticmethod
    def beside(parts: Sequence[Span]) -> Matrix: ...
    def audit(self, threads: int) -> Audit: ...

@final
class Family:
    """One of gaussian, binomial, multinomial (`classes`), tweedie (`power`), negative_binomial
    (`theta`) or cox (`efron`).
    """

    def __new__(
        cls,
        name: str,
        *,
        classes: int = 2,
        power: float = 1.0,
        theta: float = 1.0,
        efron: bool = True,
    ) -> Self: ...
    @property
    def outputs(self) -> int: ...
    def needs_training_rows(self, name: str) -> bool:
        """Whether a fold's score in this metric involves its training rows too."""
    def mean(self, eta: Floats) -> Floats:
        """The inverse link, from outputs × rows in C order to classes (or 1) × rows."""

@final
class Hazard:
    """By stratum and event time: a row with the event, and the log cumulative hazard there."""

    rows: Codes
    times: Floats
    log_hazard: Floats

@final
class Outcomes:
    """`y` is targets × rows, and `offset` is outputs × rows.

    For Cox, `y` has the times and the events, and then both the starts and the strata, or neither.
    Each `eta` is models × outputs × `rows`, in C order and without offsets.
    """

    def __new__(
        cls, family: Family, y: Floats, weights: Floats | None = None, offset: Floats | None = None
    ) -> Self: ...
    def score(
        self,
        rows: Codes,
        eta: Floats,
        metrics: Sequence[str],
        *,
        target: int = 0,
        tested: int | None = None,
    ) -> Floats:
        """Weighted mean scores, as models × metrics. Training rows may follow the `tested` ones."""
    def row_losses(self, rows: Codes, eta: Floats, name: str, *, target: int = 0) -> Floats:
        """Unweighted losses: models × rows."""
    def baseline_hazard(self, rows: Codes, eta: Floats) -> Hazard: ...

@final
class Footprint:
    """The bytes of one model on all rows, and the most models that a ridge path holds whole."""

    per_model: int
    most_models: int

@final
class Problem:
    def __new__(
        cls, matrix: Matrix, outcomes: Outcomes, labels: Codes, settings: Mapping[str, Any]
    ) -> Self: ...
    def footprint(self, l1_ratio: float) -> Footprint: ...

@final
class Coefficients:
    """Linear models, on the `columns` that any of them uses.

    `levels` (models × outputs) is each one's value at the centres. `values` is models × outputs ×
    columns or, for a compact path, × the rows of `basis`, which it combines.
    """

    columns: Codes
    center: Floats
    fill: Floats
    levels: Floats
    values: Floats
    basis: Floats | None
    def __new__(
        cls,
        columns: Codes,
        center: Floats,
        fill: Floats,
        levels: Floats,
        values: Floats,
        basis: Floats | None = None,
    ) -> Self: ...
    def expanded(self) -> Coefficients:
        """The same models with no basis."""
    def relaxed(self, relax: Sequence[float]) -> Coefficients:
        """For each γ, the first half of the models mixed with their refits in the second."""

@final
class WarmStart:
    """Work already done on a training set, which a later request for that path begins from."""

    def to_bytes(self) -> bytes: ...
    @staticmethod
    def from_bytes(data: bytes) -> WarmStart: ...

@final
class Request:
    """A path at `lambdas`, from a model near the first (`start`); or else on a range of legs.

    `factors` are the only columns that it may use, ascending, and their penalty factors. If
    `lambdas` `is_leg` of a given grid, it goes on from where `warm` ended.
    """

    def __new__(
        cls,
        target: int,
        l1_ratio: float,
        screen: int | None,
        lambdas: Floats | range,
        tol: float,
        warm: WarmStart | None,
        start: Coefficients | None,
        most_columns: int | None,
        factors: tuple[Codes, Floats] | None,
        is_leg: bool,
    ) -> Self: ...
    def to_bytes(self) -> bytes: ...
    @staticmethod
    def from_bytes(data: bytes) -> Request: ...

@final
class Leg:
    """The fits from lattice index `first` down. `scores` is tests × metrics·relax × λ."""

    first: int
    scores: Floats
    violation: Floats
    worst: float
    selected: Codes
    separated: list[list[int]]
    iterations: NDArray[np.uintp]
    models: Coefficients | None

@final
class Lattice:
    """The index of a training set's λ max, and how many points its first stretch goes below."""

    top: int
    depth: int
    #: The lowest index of the first leg, and the points in each leg below that.
    first_low: int
    stride: int

@final
class Fit:
    lattice: Lattice | None
    legs: list[Leg]
    end: WarmStart
    screened: Codes | None
    separated: list[int]

@final
class Description:
    center: Floats
    scale: Floats
    fill: Floats

@final
class Report:
    fits: list[Fit]
    test_weights: list[float]
    class_weights: list[float]
    description: Description | None
    seconds: float

@final
class Demand:
    """Bytes that tasks share and return, bytes that one holds, and the threads that one can use."""

    kept: int
    running: int
    threads_each: int

def usable_cores() -> int: ...
def idle_threads() -> int: ...
def lattice(high: int, low: int) -> Floats:
    """The λ with lattice indices from `high` down to `low`."""

def run(
    tasks: Sequence[Task],
    threads: int,
    lanes: Callable[[Demand], int],
    watch: Callable[[int], object] | None,
) -> list[Report]:
    """Answers as many tasks at a time as `lanes` allows. `watch` is told the requests done."""

def predict(jobs: Sequence[Prediction], threads: int) -> list[Floats]:
    """The linear predictors of some rows, without offsets: models × outputs × rows."""

@final
class RidgeReport:
    """Arrays by target. One that is not `solved` has no accurate closed form."""

    solved: NDArray[np.bool_]
    #: targets × tests × metrics × λ.
    scores: Floats
    #: If no λ was given, each target's `Lattice`, or zeros if it has none.
    tops: NDArray[np.int32]
    depths: NDArray[np.int32]
    models: Coefficients | None
    description: Description | None
    test_weights: list[float]
    end: WarmStart

def run_ridge(
    tasks: Sequence[RidgeTask],
    threads: int,
    lanes: Callable[[Demand], int],
    watch: Callable[[int], object] | None,
) -> list[RidgeReport]:
    """As `run`, for Gaussian ridge with a row of `lambdas` for each of the `targets`."""

def pool(scores: Floats, weights: Floats, se: bool = True) -> tuple[Floats, Floats]:
    """From folds × candidates, each one's weighted mean and, if wanted, its standard error."""

def score_targets(outcomes: Outcomes, rows: Codes, eta: Floats, metrics: Sequence[str]) -> Floats:
    """From targets × models × `rows` without offsets, the scores as targets × models × metrics."""
