"""New rows that lack some of the columns that a model was fitted on."""

from itertools import compress
from typing import Any

import numpy as np
from numpy.typing import NDArray

from nestnet._columns import frames
from nestnet._inputs import blocks
from nestnet._inputs.blocks import Blocks
from nestnet._inputs.encoding import Encoding


def absent_columns(encoding: Encoding, X: Any) -> NDArray[np.bool_]:
    """Which columns, before categories are encoded, X is known by their names not to have."""
    if encoding.transformer is not None or isinstance(X, Blocks) != (encoding.layout is not None):
        return np.zeros(encoding.width, dtype=bool)
    if encoding.layout is None:
        return np.array(_absent_from(X, encoding.names or encoding.width))
    absent = []
    for (name, columns), width in zip(
        encoding.layout.items(), blocks.widths(encoding.layout), strict=True
    ):
        absent += _absent_from(X[name], columns) if name in X else [True] * width
    return np.array(absent)


def _absent_from(block: Any, columns: Any) -> list[bool]:
    """`columns` is the block's names or its width. Without names, columns go by position."""
    if isinstance(columns, int):
        return [False] * columns
    given = blocks.names_of(block)
    present = set(given if given is not None and frames.are_names(columns) else columns)
    return [name not in present for name in columns]


def keeping(encoding: Encoding, kept: NDArray[np.bool_]) -> Encoding:
    """What reads only the `kept` columns. Of an unnamed block, X has all or none."""
    layout = None
    if encoding.layout is not None:
        masks = np.split(kept, np.cumsum(blocks.widths(encoding.layout))[:-1])
        layout = {
            name: columns if isinstance(columns, int) else list(compress(columns, mask))
            for (name, columns), mask in zip(encoding.layout.items(), masks, strict=True)
            if mask.any()
        }
    place = np.cumsum(kept) - 1
    return Encoding(
        width=int(kept.sum()),
        names=list(compress(encoding.input_names(), kept)),
        levels={int(place[j]): levels for j, levels in encoding.levels.items() if kept[j]},
        imputes=encoding.imputes,
        layout=layout,
        alleles=encoding.alleles and list(compress(encoding.alleles, kept)),
    )
