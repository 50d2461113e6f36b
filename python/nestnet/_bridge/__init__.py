"""The one door to the Rust core. Its objects pickle only for workers, so no result holds one."""

from nestnet._core import (
    DECADE as DECADE,
    RIDGE_MIXING as RIDGE_MIXING,
    Audit as Audit,
    Category as Category,
    Coefficients as Coefficients,
    ColumnRangeError as ColumnRangeError,
    Description as Description,
    Family as Family,
    Fit as Fit,
    Lattice as Lattice,
    Matrix as Matrix,
    Outcomes as Outcomes,
    Problem as Problem,
    Report as Report,
    Request as Request,
    RidgeReport as RidgeReport,
    WarmStart as WarmStart,
    lattice as lattice,
    pool as pool,
)
