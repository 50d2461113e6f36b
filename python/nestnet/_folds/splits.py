"""A compact list of (train, test) pairs."""

import hashlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from nestnet._common.stored import Stored, changed, read_only
from nestnet._common.types import Cells, Codes, Floats, Mask, Positions

Pair = tuple[Positions, Positions]
#: A pair whose training side is None if it is all the other rows, which need not be listed.
ShortPair = tuple[Positions | None, Positions]
#: The label of a row that is never held out.
ONLY_TRAINS = -1


@dataclass(frozen=True, eq=False, repr=False)
class Splits(Stored, Sequence[Pair]):
    """A sequence of (train, test) row positions, which are worked out when asked for.

    A fitted estimator has its tuning splits as `folds_`. In an outer fold's model, positions count
    within that fold's `train`. Other members are for nestnet's own use.

    Attributes
    ----------
    design
        How the splits were made, in words.
    """

    #: Each row's *cell*, and the number of cells. Every set is a union of cells.
    labels: Codes
    cells: int
    #: For each split, the cells left out of training and the cells tested.
    pairs: tuple[tuple[Cells, Cells], ...]
    #: The cells that are in no split. Positions count only the other rows.
    outside: Cells = ()
    design: str = "given"
    #: A digest of the labels. Splits that have the same one share their training sets.
    labelling: bytes = b""

    def __post_init__(self) -> None:
        if not self.labelling:
            narrow = self.labels.astype(np.min_scalar_type(self.cells)).tobytes()
            vars(self)["labelling"] = hashlib.sha256(b"%d %b" % (self.cells, narrow)).digest()
            read_only(self)

    @classmethod
    def whole(cls, rows: int) -> "Splits":
        """All rows, with no split."""
        return cls(np.zeros(rows, np.uint32), 1, ())

    @classmethod
    def of_labels(cls, labels: Any, design: str) -> "Splits":
        """Holds out each label in turn, from 0. Rows marked `ONLY_TRAINS` are one more cell."""
        cells = int(labels.max()) + 1
        pairs = tuple(((cell,), (cell,)) for cell in range(cells))
        if labels.min() == ONLY_TRAINS:
            labels, cells = np.where(labels == ONLY_TRAINS, cells, labels), cells + 1
        return cls(labels.astype(np.uint32), cells, pairs, design=design)

    @classmethod
    def of_pairs(cls, pairs: Sequence[ShortPair], rows: int, design: str) -> "Splits":
        """Puts rows in one cell if every pair treats them alike."""
        if all(train is None for train, _ in pairs):
            labels = np.full(rows, ONLY_TRAINS)
            for k, (_, test) in enumerate(pairs):
                labels[test] = k
            if np.count_nonzero(labels != ONLY_TRAINS) == sum(len(test) for _, test in pairs):
                return cls.of_labels(labels, design)

        def masks() -> Iterator[tuple[Mask, Mask]]:
            for train, test in pairs:
                tested = _marked(test, rows)
                yield ~tested if train is None else _marked(train, rows), tested

        return cls.of_masks(masks, rows, design)

    @classmethod
    def of_masks(
        cls, masks: Callable[[], Iterable[tuple[Mask, Mask]]], rows: int, design: str
    ) -> "Splits":
        """As `of_pairs`. `masks()` gives each split's two sides, which need not all be held."""
        labels, bound = np.zeros(rows, np.intp), 1
        for train, test in masks():
            if 3 * bound > rows:
                bound = int((labels := renumbered(labels)).max()) + 1
            # A digit in base 3: 0 for a row that is unused, 1 if it trains, 2 if it is tested.
            labels *= 3
            labels += train.view(np.uint8) + 2 * test.view(np.uint8)
            bound *= 3
        labels = renumbered(labels)
        examples = np.empty(labels.max() + 1, np.intp)
        examples[labels] = np.arange(rows)
        sides = [
            (np.flatnonzero(~train[examples]), np.flatnonzero(test[examples]))
            for train, test in masks()
        ]
        # Number the cells by the first split that tests them.
        first = np.full(len(examples), len(sides))
        for k, (_, tested) in reversed(list(enumerate(sides))):
            first[tested] = k
        rank = np.argsort(np.argsort(first, kind="stable")).astype(np.uint32)

        def cells(side: Positions) -> Cells:
            return tuple(np.sort(rank[side]).tolist())

        pairs = tuple((cells(left_out), cells(tested)) for left_out, tested in sides)
        return cls(rank[labels], len(rank), pairs, design=design)

    def mask(self, cells: Cells) -> Mask:
        """Which of all the rows are in `cells`."""
        if len(cells) == 1:
            return np.asarray(self.labels == cells[0])
        chosen = np.zeros(self.cells, dtype=bool)
        chosen[list(cells)] = True
        return chosen[self.labels]

    def rows_in(self, cells: Cells) -> Positions:
        return self.mask(cells).nonzero()[0]

    def rows_without(self, cells: Cells) -> Positions:
        return (~self.mask(cells)).nonzero()[0]

    def tests(self) -> list[Positions]:
        """Each split's test rows, as positions among all the rows."""
        if not self.holds_out_cells:
            return [self.rows_in(test) for _, test in self.pairs]
        # NumPy sorts narrow integers by counting, which is quicker than a pass for each fold.
        order = self.labels.astype(np.min_scalar_type(self.cells)).argsort(kind="stable")
        ends = [0, *np.bincount(self.labels, minlength=self.cells).cumsum().tolist()]
        return [order[ends[k] : ends[k + 1]] for k in range(len(self))]

    def tally(self, codes: Positions, kinds: int, weights: Floats | None) -> Positions:
        """The rows of each kind in each cell, as cells × kinds. Rows of no weight do not count."""
        places = self.labels.astype(np.intp) * kinds + codes
        places = places if weights is None else places[weights > 0]
        return np.bincount(places, minlength=self.cells * kinds).reshape(-1, kinds)

    @property
    def holds_out_cells(self) -> bool:
        """Whether split k tests cell k, after training on all the others."""
        return all(pair == ((cell,), (cell,)) for cell, pair in enumerate(self.pairs))

    @property
    def is_partition(self) -> bool:
        """Whether each cell is tested once, after training on all the others."""
        return len(self) == self.cells and self.holds_out_cells

    def without(self, cells: Cells) -> "Splits":
        """The other folds of a partition, with `cells` set aside."""
        outside = tuple(sorted((*self.outside, *cells)))
        pairs = [(tuple(sorted(outside + t)), t) for _, t in self.pairs if t[0] not in cells]
        return changed(self, pairs=tuple(pairs), outside=outside, design="the other outer folds")

    def placed(self, rows: Positions, total: int) -> "Splits":
        """These splits of `rows`, among `total` rows of which the rest are outside."""
        labels = np.full(total, self.cells, np.uint32)
        labels[rows] = self.labels
        pairs = tuple(((*left_out, self.cells), test) for left_out, test in self.pairs)
        return Splits(labels, self.cells + 1, pairs, (self.cells,), self.design)

    def __len__(self) -> int:
        return len(self.pairs)

    def __getitem__(self, index: Any) -> Any:
        if isinstance(index, slice):
            return [self[k] for k in range(len(self))[index]]
        left_out, test = self.pairs[index]
        inside = ~self.mask(self.outside) if self.outside else slice(None)
        return np.flatnonzero(~self.mask(left_out)[inside]), np.flatnonzero(self.mask(test)[inside])

    def __repr__(self) -> str:
        return f"<Splits: {len(self)} (train, test) pairs, {self.design}>"


def renumbered(labels: Positions) -> Positions:
    """Small whole numbers as 0, 1, ... in the same order."""
    return np.asarray((np.cumsum(np.bincount(labels) > 0) - 1)[labels])


def _marked(positions: Positions, rows: int) -> Mask:
    mask = np.zeros(rows, bool)
    mask[positions] = True
    return mask
