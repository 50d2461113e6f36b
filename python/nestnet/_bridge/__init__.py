"""The one door to the Rust core. Its objects pickle only for workers, so no result holds one."""

from nestnet._core import (
    DECADE,
    RIDGE_MIXING,
    Audit,
    Category,
    Coefficients,
    ColumnRangeError,
    Description,
    Fit,
    Lattice,
    Leg,
    Matrix,
    Outcomes,
    Problem,
    Request,
    RidgeReport,
    WarmStart,
    lattice,
)
from nestnet._core import Family as CoreFamily

__all__ = [
    "DECADE",
    "RIDGE_MIXING",
    "Audit",
    "Category",
    "Coefficients",
    "ColumnRangeError",
    "CoreFamily",
    "Description",
    "Fit",
    "Lattice",
    "Leg",
    "Matrix",
    "Outcomes",
    "Problem",
    "Request",
    "RidgeReport",
    "WarmStart",
    "lattice",
]
