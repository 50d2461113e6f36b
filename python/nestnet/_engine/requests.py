"""What is asked of the core about one training set, and what comes back."""

from collections.abc import Sequence
from typing import NamedTuple, TypeAlias

import numpy as np

from nestnet._bridge import Report, Request
from nestnet._common.types import Cells
from nestnet._engine.features import Features
from nestnet._folds.splits import Splits
from nestnet._inputs.candidates import Setting


class PathKey(NamedTuple):
    """One of the paths on a training set. The setting has no `relax`."""

    target: int
    setting: Setting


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


#: The core's report on a job, and the features that it was fitted on.
Answer: TypeAlias = tuple[Report, Features]


def unpenalised_request(target: int, tol: float) -> Request:
    """The one fit at λ = 0. It is asked for as ridge, since a lasso would walk down to it."""
    return Request(target, 0.0, None, np.zeros(1), tol, None, None, None, None, False)
