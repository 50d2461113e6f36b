"""What is asked of the core about one training set, and what comes back."""

from collections.abc import Sequence
from typing import NamedTuple

from nestnet._bridge import Coefficients, Description, Fit, Request, WarmStart
from nestnet._common.types import Cells, Codes, Floats
from nestnet._engine.features import Features
from nestnet._folds.splits import Splits
from nestnet._inputs.candidates import Setting


class PathKey(NamedTuple):
    """One of the paths on a training set. The setting has no `relax`."""

    target: int
    setting: Setting


class Factors(NamedTuple):
    """The only encoded columns that a path may use, ascending, and their finite penalty factors."""

    columns: Codes
    values: Floats


def request(
    key: PathKey,
    lambdas: Floats | range,
    tol: float,
    warm: WarmStart | None = None,
    start: Coefficients | None = None,
    most_columns: int | None = None,
    factors: Factors | None = None,
    is_leg: bool = False,
) -> Request:
    """A path at given values of λ, or on a range of legs of the lattice.

    `warm` is the work already done on this path, and `start` a model near the first λ. The path
    ends at the first λ that uses over `most_columns`. `factors` replace those of the call. Given
    values that are a leg of a longer grid (`is_leg`) go on from where `warm` ended.
    """
    ratio, screen = key.setting.l1_ratio, key.setting.screen
    return Request(
        key.target, ratio, screen, lambdas, tol, warm, start, most_columns, factors, is_leg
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


class Answer(NamedTuple):
    """The answer to one job."""

    fits: list[Fit]
    test_weights: list[float]
    features: Features
    description: Description | None
