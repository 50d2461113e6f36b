"""The Rust core. `rust/core` documents the meaning of each field."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, Final, TypeAlias, final

import numpy as np
from numpy.typing import NDArray
from typing_extensions import Self

from ._types import Cells, Codes, Coefficients, Floats

__all__ = [
    "DEBUG_BUILD",
    "ColumnRangeError",
    "Matrix",
    "Problem",
    "expand",
    "idle_threads",
    "predict",
    "row_losses",
    "run",
    "score",
    "usable_cores",
]

# y (targets × rows; times and events for Cox), weights, offset (outputs × rows)
_Outcomes: TypeAlias = tuple[Floats, Floats | None, Floats | None]
# (family, outputs, power), outcomes, target
_Truth: TypeAlias = tuple[tuple[str, int, float], _Outcomes, int]
# target, l1_ratio, screen, lambdas or a range of legs, start, tol
_Request: TypeAlias = tuple[
    int, float, int | None, Floats | tuple[int, int], Coefficients | None, float
]
# problem, cells left out, test sets, requests, detail (0 scores, 1 coefficients, 2 description)
_Task: TypeAlias = tuple[Problem, Cells, Sequence[Cells], Sequence[_Request], int]
# first lattice index, scores (tests × metrics·blends × λ), violations, their worst, iterations
_Leg: TypeAlias = tuple[int, Floats, Floats, float, NDArray[np.uintp], Coefficients | None]
# (top, depth) of the lattice, legs, last model, screened columns, separated columns
_Fit: TypeAlias = tuple[
    tuple[int, int] | None, list[_Leg], Coefficients | None, Codes | None, list[int]
]
# fits, test weights, class weights, [center, scale, fill], seconds
_Report: TypeAlias = tuple[list[_Fit], list[float], list[float], list[Floats] | None, float]

DEBUG_BUILD: Final[bool]

class ColumnRangeError(ValueError):
    """Its argument is the position of a column whose squares overflow or underflow."""

@final
class Matrix:
    @staticmethod
    def dense(array: NDArray[np.floating[Any]]) -> Matrix: ...
    @staticmethod
    def sparse(rows: int, starts: NDArray[np.uintp], indices: Codes, values: Floats) -> Matrix: ...
    def audit(self, threads: int) -> tuple[Codes, Codes, NDArray[np.uint64]]:
        """The NaNs and the infinities in each column, and a hash of each row."""

@final
class Problem:
    def __new__(
        cls, matrix: Matrix, outcomes: _Outcomes, labels: Codes, settings: Mapping[str, Any]
    ) -> Self: ...
    def footprint(self, left_out: Cells, l1_ratio: float) -> tuple[int, int, int, int]:
        """Bytes kept for all tasks, held by a running task, and returned for each model; and
        the most models that a path returns whole."""

def usable_cores() -> int: ...
def idle_threads() -> int: ...
def run(
    tasks: Sequence[_Task], threads: int, lanes: int, watch: Callable[[int], object] | None
) -> list[_Report]:
    """Answers `lanes` tasks at a time. `watch` is told how many requests are finished."""

def predict(jobs: Sequence[tuple[Matrix, Codes, Coefficients]], threads: int) -> list[Floats]:
    """The linear predictors of some rows, without offsets: models × outputs × rows."""

def expand(models: Coefficients) -> Floats:
    """The coefficients on the columns: models × outputs × columns."""

def score(truth: _Truth, rows: Codes, eta: Floats, metrics: Sequence[str]) -> Floats:
    """Weighted mean scores: models × metrics."""

def row_losses(truth: _Truth, rows: Codes, eta: Floats, metric: str) -> Floats:
    """Unweighted losses: models × rows."""
