"""The independent units that a confidence interval counts."""

import numpy as np

from nestnet._common.types import Floats, Positions
from nestnet._families.pooling import effective_count
from nestnet._inputs.data import Data


class Units:
    """The rows that have weight, in independent units: their groups, or each on its own."""

    def __init__(self, data: Data) -> None:
        self.weights, self.rows = data.weight_of(range(data.rows)), data.weighted_rows()
        labels = self.rows if data.groups is None else data.groups[self.rows]
        self.codes = np.zeros(data.rows, np.intp)
        self.codes[self.rows] = np.unique(labels, return_inverse=True)[1]
        self.count = int(self.codes.max()) + 1

    def size(self, rows: Positions) -> float:
        """The effective number of units among `rows`."""
        return effective_count(self.codes[rows], self.weights[rows])

    def mean(self, values: Floats, rows: Positions) -> Floats:
        """The weighted mean of anything × `rows`."""
        return np.asarray(np.sum(values * self.weights[rows], axis=-1) / self.weights[rows].sum())

    def influence(self, values: Floats, rows: Positions) -> Floats:
        """Each unit's part in the error of that mean. `rows` are all of them, in any order."""
        terms = self.weights[rows] / self.weights.sum() * (values - self.mean(values, rows))
        sums = np.bincount(self.codes[rows], terms)
        return np.asarray(sums * np.sqrt(self.count / (self.count - 1)))
