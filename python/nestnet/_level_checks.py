"""Checks of how the levels of categories fall among the folds."""

from contextlib import suppress

import numpy as np

from . import _frames, _transformers
from ._data import Data
from ._engine import Engine
from ._fold_checks import untrained
from ._layout import counted
from ._splits import Splits
from ._table import Table


def unseen_level(engine: Engine, splits: Splits) -> str | None:
    """Call it once the held-out rows are predicted, which shows what `preprocess` makes of them."""
    data, effect = engine.data, "They get the average effect of their column"
    found = engine.source.unseen if data.table is None else _unseen(data, data.table, splits)
    encodes = data.table is None and _transformers.encodes_levels(engine.options.preprocess)
    if not found and encodes and _frames.is_frame(data.X):
        found, effect = _unseen_in_input(data, splits), "They are left to the encoder in preprocess"
    if not found:
        return None
    name, level = next(iter(found.items()))
    return (
        f"Held-out rows have levels that their training set lacks, in "
        f"{counted(len(found), 'column')}, such as {_frames.quoted(level)} in {name!r}. {effect}. "
        "Merge rare levels if that matters."
    )


def _unseen(data: Data, table: Table, splits: Splits) -> dict[str, str | None]:
    """For each column that has one, a held-out level that its training set lacks."""
    found, most = {}, max(len(left_out) for left_out, _ in splits.pairs)
    for j, (levels, codes) in table.categories.items():
        assert table.names is not None
        tally = data.tally(codes, len(levels), splits)
        rare = np.flatnonzero(np.count_nonzero(tally, axis=0) <= most)
        tally = tally[:, rare]
        for left_out, test in splits.pairs if len(rare) else ():
            if (unseen := untrained(tally, left_out) & tally[list(test)].any(axis=0)).any():
                found[table.names[j]] = levels[rare[unseen.argmax()]]
                break
    return found


def _unseen_in_input(data: Data, splits: Splits) -> dict[str, str | None]:
    found: dict[str, str | None] = {}
    for j in _frames.not_numeric(data.X):
        # What is refused as a category, such as free text or dates, is for other steps to read.
        with suppress(ValueError):
            found |= _unseen(data, Table.read(_frames.select(data.X, [j])), splits)
    return found
