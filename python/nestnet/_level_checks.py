"""Checks of how the levels of categories fall among the folds."""

import numpy as np

from ._engine import Engine
from ._fold_checks import untrained
from ._layout import counted
from ._splits import Splits


def unseen_level(engine: Engine, splits: Splits) -> str | None:
    data = engine.data
    if data.table is None or data.table.names is None:
        return None
    found, most = [], max(len(left_out) for left_out, _ in splits.pairs)
    for j, (levels, codes) in data.table.categories.items():
        tally = data.tally(codes, len(levels), splits)
        rare = np.flatnonzero(np.count_nonzero(tally, axis=0) <= most)
        tally = tally[:, rare]
        for left_out, test in splits.pairs if len(rare) else ():
            if (unseen := untrained(tally, left_out) & tally[list(test)].any(axis=0)).any():
                found.append((data.table.names[j], levels[rare[unseen.argmax()]]))
                break
    if not found:
        return None
    name, level = found[0]
    example = "a missing value" if level is None else repr(level)
    return (
        f"Held-out rows have levels that their training set lacks, in "
        f"{counted(len(found), 'column')}, such as {example} "
        f"in {name!r}. They are encoded as all zeros. Merge rare levels if that matters."
    )
