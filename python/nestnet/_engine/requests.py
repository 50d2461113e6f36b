"""What is asked of the core about one training set, and what comes back."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from nestnet._bridge import Coefficients, Description, Lattice, Leg, Request, WarmStart
from nestnet._common.types import Cells, Codes, Floats
from nestnet._engine.features import Features
from nestnet._folds.splits import Splits
from nestnet._inputs.candidates import Setting


class PathKey(NamedTuple):
    """One of the paths on a training set. The setting has no `relax`."""

    target: int
    setting: Setting


def request(
    key: PathKey,
    lambdas: Floats | range,
    tol: float,
    warm: WarmStart | None = None,
    start: Coefficients | None = None,
    most_columns: int | None = None,
) -> Request:
    """A path at given values of λ, or on a range of legs of the lattice.

    `warm` is the work already done on this path, and `start` a model near the first λ. The path
    ends at the first λ that uses over `most_columns`.
    """
    where: dict[str, Any] = (
        {"legs": (lambdas.start, lambdas.stop)}
        if isinstance(lambdas, range)
        else {"lambdas": lambdas}
    )
    ratio, screen = key.setting.l1_ratio, key.setting.screen
    return Request(
        target=key.target,
        l1_ratio=ratio,
        screen=screen,
        tol=tol,
        most_columns=most_columns,
        warm=warm,
        start=start,
        **where,
    )


class Job(NamedTuple):
    """Paths on the rows outside the cells `left_out`, to be scored on each of `tests`."""

    splits: Splits
    left_out: Cells
    tests: Sequence[Cells]
    #: The path of each request.
    keys: Sequence[PathKey]
    requests: Sequence[Request]
    #: Whether to return the models, and the centres, scales and fills of the columns.
    coefficients: bool
    description: bool


class ScoredLeg(NamedTuple):
    """As the core's `Leg`, with the scores of a user's loss after the core's."""

    first: int
    scores: Floats
    violation: Floats
    worst: float
    selected: Codes
    separated: list[list[int]]
    iterations: NDArray[np.uintp]
    models: Coefficients | None


class PathFit(NamedTuple):
    """The answer to one request."""

    #: The training set's λ max and depth. None for given λ, or if only the null model exists.
    lattice: Lattice | None
    legs: Sequence[Leg | ScoredLeg]
    end: WarmStart
    screened: Codes | None
    #: The names of the columns that had no finite optimum.
    separated: Sequence[str]


class Answer(NamedTuple):
    """The answer to one job."""

    fits: list[PathFit]
    test_weights: list[float]
    features: Features
    description: Description | None
