"""Checks of how the levels of categories fall among the folds."""

from contextlib import suppress
from typing import Any

import numpy as np
from numpy.typing import NDArray

from nestnet._columns import frames
from nestnet._common.types import Mask
from nestnet._display.layout import counted
from nestnet._engine.dispatch import Engine
from nestnet._folds.splits import Splits
from nestnet._inputs import transformers
from nestnet._inputs.data import Data
from nestnet._inputs.encoding import Encoding
from nestnet._inputs.new_rows import read_table
from nestnet._inputs.table import Table


def unseen_level(engine: Engine, splits: Splits, transformed: dict[str, str | None]) -> str | None:
    """`transformed` has the unseen levels in what `preprocess` made of the held-out rows."""
    data, effect = engine.data, "They get the average effect of their column"
    found = transformed if data.table is None else _unseen(data, data.table, splits)
    encodes = data.table is None and transformers.encodes_levels(engine.options.preprocess)
    if not found and encodes and frames.is_frame(data.X):
        found, effect = _unseen_in_input(data, splits), "They are left to the encoder in preprocess"
    if not found:
        return None
    name, level = next(iter(found.items()))
    return (
        f"Held-out rows have levels that their training set lacks, in "
        f"{counted(len(found), 'column')}, such as {frames.quoted(level)} in {name!r}. {effect}. "
        "Merge rare levels if that matters."
    )


def unseen_in_cohort(encoding: Encoding, X: Any, owner: str) -> str | None:
    """The levels of an external cohort that the model named `owner` was not fitted on."""
    if not (found := encoding.levels and read_table(encoding, X, owner).unseen(encoding.levels)):
        return None
    name, levels = next(iter(found.items()))
    return (
        f"X has levels that the training rows lacked, in {counted(len(found), 'column')}, "
        f"such as {frames.quoted(levels[0])} in {name!r}. They get the average effect of their "
        "column. Check that they are coded as they were in training."
    )


def untrained(tally: NDArray[np.intp], left_out: tuple[int, ...]) -> Mask:
    """The kinds whose rows are all in the cells left out."""
    total = tally.sum(axis=0)
    return np.asarray((tally[list(left_out)].sum(axis=0) == total) & (total > 0))


def _unseen(data: Data, table: Table, splits: Splits) -> dict[str, str | None]:
    """For each column that has one, a held-out level that its training set lacks."""
    found, most = {}, max(len(left_out) for left_out, _ in splits.pairs)
    for j, (levels, codes) in table.categories.items():
        assert table.names is not None
        tally = splits.tally(codes, len(levels), data.weights)
        rare = np.flatnonzero(np.count_nonzero(tally, axis=0) <= most)
        tally = tally[:, rare]
        for left_out, test in splits.pairs if len(rare) else ():
            if (unseen := untrained(tally, left_out) & tally[list(test)].any(axis=0)).any():
                found[table.names[j]] = levels[rare[unseen.argmax()]]
                break
    return found


def _unseen_in_input(data: Data, splits: Splits) -> dict[str, str | None]:
    found: dict[str, str | None] = {}
    for j in np.flatnonzero(~frames.are_numbers(data.X)).tolist():
        # What is refused as a category, such as free text or dates, is for other steps to read.
        with suppress(ValueError):
            found |= _unseen(data, Table.read(frames.select(data.X, [j])), splits)
    return found
