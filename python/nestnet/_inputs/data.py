"""The data of one call, checked and in the core's form."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp
from numpy.typing import NDArray

from nestnet._bridge import Outcomes
from nestnet._columns import frames, vectors
from nestnet._columns.alignment import RowIndex, check_aligned
from nestnet._common.types import Floats, Positions
from nestnet._families.base import Family, Response
from nestnet._families.classes import Trials
from nestnet._families.decision import Decision
from nestnet._families.fold_scores import HeldOut
from nestnet._families.pooling import response_variance
from nestnet._families.survival import Survival
from nestnet._inputs.options import Options
from nestnet._inputs.table import Table, check_orientation, count_rows


class PerRow(NamedTuple):
    """The optional arguments that have a value for each row, as the user gave them."""

    sample_weight: Any = None
    groups: Any = None
    time: Any = None
    offset: Any = None
    strata: Any = None


@dataclass
class Data:
    rows: int
    response: Response
    #: What each row counts for: its `sample_weight`, times its trials if y has counts of them.
    weights: Floats | None
    sample_weight: Floats | None
    #: outputs × rows.
    offset: Floats | None
    groups: Positions | None
    #: The label of each row's group, as the user gave it. Splitters are handed these.
    given_groups: NDArray[Any] | None
    time: NDArray[Any] | None
    X: Any = None
    #: X in columns, or None under `preprocess`.
    table: Table | None = None
    #: The pandas index that the arguments have, which labels in `cv` must have too.
    index: RowIndex | None = None
    #: For classes, the one of interest, and how labels are predicted.
    decision: Decision = field(default_factory=Decision)

    @classmethod
    def read(cls, options: Options, X: Any, y: Any, given: PerRow) -> "Data":
        if y is None:
            raise ValueError(f"{options.name} requires y to be passed, but the target y is None.")
        check_orientation(X, "y", y)
        table = Table.read(X) if options.preprocess is None else None
        rows = count_rows(X) if table is None else table.rows
        index = check_aligned(X=X, y=y, **given._asdict())
        if rows < 2:
            raise ValueError(f"X has {rows} sample, too few rows to fit. Give it at least 2.")
        weights = vectors.weights(given.sample_weight, rows)
        response = options.family.read(y, rows, weights)
        options.decision.check(response)
        data = cls.of(response, weights, given)
        _check_time(response, data.time)
        data.X, data.table, data.index, data.decision = X, table, index, options.decision
        return data

    @classmethod
    def of(cls, response: Response, weights: Floats | None, given: PerRow) -> "Data":
        """Reads the rest of `given`. Rows that are only to be scored need no X."""
        response, groups = response.within(given.strata), given.groups
        rows = response.matrix.shape[1]
        return cls(
            rows=rows,
            response=response,
            weights=_counted(response, weights),
            sample_weight=weights,
            offset=response.read_offset(given.offset),
            groups=None if groups is None else vectors.labels("groups", groups, rows)[1],
            given_groups=None if groups is None else vectors.as_array(groups).reshape(rows),
            time=None if given.time is None else vectors.times(given.time, rows),
        )

    def with_response(self, response: Response, given: PerRow) -> "Data":
        """The same rows with another y, which is checked as `read` checks it."""
        self.decision.check(response)
        _check_time(response, self.time)
        weights, offset = _counted(response, self.sample_weight), response.read_offset(given.offset)
        return replace(self, response=response.within(given.strata), weights=weights, offset=offset)

    @property
    def family(self) -> Family:
        return self.response.family

    def outcomes(self) -> Outcomes:
        return self.response.outcomes(self.weights, self.offset)

    def to_score(self, rows: Positions) -> "Data":
        """The y, weights and offsets of some rows, which may repeat. Nothing else is cut."""
        weights = None if self.weights is None else self.weights[rows]
        offset = None if self.offset is None else self.offset.take(rows, 1)
        response = self.response.take(rows)
        return replace(self, rows=len(rows), response=response, weights=weights, offset=offset)

    def held_out(self, rows: Positions, target: int = 0) -> HeldOut:
        weights = None if self.weights is None else self.weights[rows]
        return HeldOut(self.response, rows, weights, target)

    def variance(self, tests: list[Positions], weighting: str, target: int = 0) -> float:
        """That of y in the held-out rows, which R² is a share of. It averages several responses."""
        y = self.response.observed(slice(None), target)
        return float(response_variance(y.T, self.weights, tests, weighting).mean())

    def weighted_rows(self, among: Positions | None = None) -> Positions:
        """The rows with weight. No others can affect a model or a score."""
        rows = np.arange(self.rows) if among is None else among
        return rows if self.weights is None else rows[self.weights[rows] > 0]

    def totals(self, folds: Iterable[Positions]) -> Floats:
        """The weight of each fold's rows."""
        weights = self.weights
        return np.array([len(f) if weights is None else weights[f].sum() for f in folds], float)

    def weight_of(self, rows: Any) -> Floats:
        return np.ones(len(rows)) if self.weights is None else self.weights[rows]

    def with_offset(self, rows: Positions, eta: Floats) -> Floats:
        """`eta` ends in outputs × `rows`."""
        return eta if self.offset is None else eta + self.offset[:, rows]

    def predictions(self, rows: Positions, eta: Floats) -> Floats:
        """From outputs × `rows` without offsets, predictions as users get them."""
        return self.family.predictions(self.with_offset(rows, eta))

    def raw(self, rows: Any) -> Any:
        """Some rows of X, in the form in which it was given."""
        if sp.issparse(self.X) and self.X.format != "csr":
            self.X = self.X.tocsr()
        return frames.take_rows(self.X, rows)


def _check_time(response: Response, time: NDArray[Any] | None) -> None:
    """Refuses the follow-up as `time`. The stop of (start, stop] rows may be a calendar time."""
    if time is None or not isinstance(response, Survival) or response.start is not None:
        return
    ranks, follow_up = (np.unique(each, return_inverse=True)[1] for each in (time, response.time))
    if ranks.any() and np.array_equal(ranks, follow_up):
        raise ValueError(
            "time is in the order of the follow-up times in y, so the folds would be chosen by the "
            "outcome, and train only on the shortest. Leave it out: it is for when each row was "
            "collected, such as the date of enrolment."
        )


def _counted(response: Response, weights: Floats | None) -> Floats | None:
    if not isinstance(response, Trials):
        return weights
    return np.asarray(response.counts.sum(axis=1) * (1.0 if weights is None else weights))
