"""Reads new rows as a fitted model's `Encoding` says: its blocks, columns, levels and alleles."""

from collections.abc import Callable, Iterator, Sequence
from itertools import compress, permutations
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np

from nestnet._bridge import Matrix
from nestnet._columns import frames, text
from nestnet._common.arguments import warn_caller
from nestnet._common.one_thread import one_thread
from nestnet._common.types import Mask
from nestnet._inputs import blocks
from nestnet._inputs.blocks import Blocks, Layout
from nestnet._inputs.encoding import Encoding
from nestnet._inputs.few_rows import FEW_OF_NUMBERS, NewRows, RowReader
from nestnet._inputs.genotypes import Genotypes, counting
from nestnet._inputs.table import Table, count_rows, refuse_near_frames
from nestnet._inputs.transformers import check_documents

#: Kept apart from the encodings, whose attributes are pickled.
_READERS: WeakKeyDictionary[Encoding, RowReader] = WeakKeyDictionary()
#: The columns that a model last used, and `only_used` for them and a frame.
_NARROWED: WeakKeyDictionary[Encoding, tuple[Any, Encoding, Mask]] = WeakKeyDictionary()
#: Picking columns out of a frame costs as much as reading this many, and this many for each one.
_FEW_COLUMNS, _COLUMNS_A_PICK = 1000, 8
_READ_AS_MISSING = {"NA", "N/A", "n/a", "None", "NULL", "null", "NaN", "nan"}


def read_used(
    encoding: Encoding, X: Any, used: Callable[[], Any], owner: str, threads: int
) -> tuple[Matrix, int, Mask | None]:
    """New rows as a checked matrix, their number, and its encoded columns unless it has them all.

    Named columns that are not `used` may be absent, or hold anything. `owner` is the model's name.
    """
    if (narrow := _narrowed(encoding, X, used)) is None:
        try:
            return *_read_matrix(encoding, X, owner, threads), None
        except ValueError:
            # Unused columns are set aside only now, so that a sound X is not matched twice.
            narrow = only_used(encoding, X, used())
            if narrow[1].all() or not count_rows(X):
                raise
    return *_read_matrix(narrow[0], X, owner, threads), narrow[1]


def _read_matrix(encoding: Encoding, X: Any, owner: str, threads: int) -> tuple[Matrix, int]:
    if not encoding.width:
        rows = count_rows(X)
        return Matrix.dense(np.zeros((rows, 1))), rows
    if (new := _few_rows(encoding, X)) is None:
        table = read_table(encoding, X, owner)
        new = NewRows(table.matrix(encoding.levels), table.rows, table.unseen(encoding.levels))
    matrix, rows, unseen = new
    encoding.check(matrix.audit(threads), fitted=True)
    if unseen:
        listed = [f"{_some(map(frames.quoted, v), 5)} in {name!r}" for name, v in unseen.items()]
        warn_caller(
            f"X has levels that {owner} was not fitted on: {_some(listed, 5, '; ')}. Each gets "
            f"the average effect of its column. {_advice(encoding, unseen)}"
        )
    return matrix, rows


def _advice(encoding: Encoding, unseen: dict[str, list[str | None]]) -> str:
    names = encoding.input_names()
    for j, known in encoding.levels.items():
        new = unseen.get(names[j], ())
        if any(
            None in one and _READ_AS_MISSING & {*other} for one, other in permutations([known, new])
        ):
            return (
                "It seems that text such as 'NA' was read as missing only in training or only "
                "here: pandas.read_csv does so, and polars.read_csv does not. Read both alike."
            )
    return "Check their spelling."


def _reads_frames(encoding: Encoding) -> bool:
    return encoding.names is not None and encoding.transformer is None and encoding.layout is None


def _few_rows(encoding: Encoding, X: Any) -> NewRows | None:
    if not _reads_frames(encoding):
        return None
    if encoding not in _READERS:
        _READERS[encoding] = RowReader(encoding.input_names(), encoding.levels)
    return _READERS[encoding].read(X)


def read_table(encoding: Encoding, X: Any, owner: str) -> Table:
    """New rows, in the columns and the levels that the model was fitted on."""
    if encoding.transformer is not None:
        X = list(X) if isinstance(X, Iterator) else X
        X = X if encoding.source is None else _matched(encoding.source, X)
        check_documents(encoding.transformer, X)
        with one_thread():
            rows, X = count_rows(X), encoding.transformer.transform(X)
        Table.check_output(X, rows)
    if encoding.layout is not None:
        return _read_blocks(encoding, X, encoding.layout, owner)
    if isinstance(X, Blocks):
        raise ValueError(f"{owner} was not fitted on Blocks. Pass X in the form that fit had.")
    if encoding.levels and not frames.is_frame(X):
        refuse_near_frames(X)
        raise ValueError(
            f"{owner} was fitted on categorical columns. Pass X as a data frame"
            + (", as in frame.iloc[[k]] for one row." if hasattr(X, "iloc") else ".")
        )
    table = Table.read(_matched(encoding, X), encoding.levels)
    if table.width != encoding.width:
        flipped = table.rows == encoding.width
        raise ValueError(
            f"X has {table.width} features, but {owner} is expecting {encoding.width} features as "
            "input. Pass the columns that it was fitted on"
            + (", or X.T if its features are in rows." if flipped else ".")
        )
    # The words are scikit-learn's, so that the same warning filters apply.
    if frames.are_names(encoding.names) and table.names is None:
        warn_caller(
            f"X does not have valid feature names, but {owner} was fitted with feature names. "
            "Its columns are matched by position. Pass a data frame to match them by name."
        )
    elif encoding.names is None and frames.are_names(table.names):
        warn_caller(
            f"X has feature names, but {owner} was fitted without feature names. Its columns "
            "are matched by position. Fit on a data frame to match them by name."
        )
    return table


def _read_blocks(encoding: Encoding, X: Any, layout: Layout, owner: str) -> Table:
    if not isinstance(X, Blocks):
        example = ", ".join(f"{name}=..." for name in layout)
        raise ValueError(f"{owner} was fitted on blocks. Pass X as Blocks({example}).")
    tables = []
    for name, part in _each_block(encoding, X, layout):
        with blocks.in_block(name):
            tables.append(read_table(part, X[name], owner))
    return Table.beside(tables, encoding.names, layout)


def _each_block(encoding: Encoding, X: Blocks, layout: Layout) -> Iterator[tuple[str, Encoding]]:
    start = 0
    for (name, columns), width in zip(layout.items(), blocks.widths(layout), strict=True):
        if name not in X:
            raise ValueError(
                f"Block {name!r} is missing from X, which has {list(X.names)}. Pass every "
                "block that the model needs."
            )
        levels = {j - start: v for j, v in encoding.levels.items() if 0 <= j - start < width}
        names = None if isinstance(columns, int) else columns
        alleles = None if encoding.alleles is None else encoding.alleles[start : start + width]
        yield name, Encoding(width, names, levels, alleles=alleles)
        start += width


def _matched(encoding: Encoding, X: Any) -> Any:
    """X with the fitted blocks, columns and alleles, as far as both have labels for them."""
    if isinstance(X, Blocks) and encoding.layout is not None:
        matched = {}
        for name, part in _each_block(encoding, X, encoding.layout):
            with blocks.in_block(name):
                matched[name] = _matched(part, X[name])
        return Blocks(**matched)
    if encoding.names is not None and (names := blocks.names_of(X)) is not None:
        X = _in_order(encoding, X, names)
    if encoding.alleles is not None and isinstance(X, Genotypes):
        X = counting(X, encoding.alleles)
    return X


def _in_order(encoding: Encoding, X: Any, names: list[str]) -> Any:
    wanted = encoding.input_names()
    if names == wanted:
        return X
    position = {name: j for j, name in enumerate(names)}
    if absent := [name for name in wanted if name not in position]:
        (near,) = text.match(absent[:1], names)
        raise ValueError(
            f"Column {absent[0]!r} is missing from X"
            + (f", with {len(absent) - 1} more" if absent[1:] else "")
            + ("" if near is None else f" (it has {near!r})")
            + ". Pass every column that the model needs."
        )
    places = [position[name] for name in wanted]
    return X[:, places] if isinstance(X, Genotypes) else frames.select(X, places)


def _some(items: Any, most: int, separator: str = ", ") -> str:
    items = list(items)
    more = f" and {len(items) - most:,} more" if items[most:] else ""
    return separator.join(items[:most]) + more


def only_used(encoding: Encoding, X: Any, used: Any) -> tuple[Encoding, Mask]:
    """The encoding of the least of X that has the encoded columns `used`, and which it keeps.

    Columns and blocks can be passed over only where they are matched by name.
    """
    kept, owners = np.zeros(encoding.width, dtype=bool), encoding.owners()
    kept[owners[used]] = True
    if encoding.transformer is not None or isinstance(X, Blocks) != (encoding.layout is not None):
        kept[:] = True
    elif encoding.layout is None:
        kept |= not _goes_by_name(X, encoding.names)
    else:
        for (name, columns), mask in _by_block(encoding.layout, kept):
            by_name = not isinstance(columns, int) and (
                name not in X or _goes_by_name(X[name], columns)
            )
            mask |= mask.any() and not by_name
    return encoding if kept.all() else _keeping(encoding, kept), kept[owners]


def _narrowed(encoding: Encoding, X: Any, used: Callable[[], Any]) -> tuple[Encoding, Mask] | None:
    """`only_used`, if X is a frame that has too few columns to be whole, or very many to spare."""
    if not (_reads_frames(encoding) and frames.is_frame(X)):
        return None
    rows, width = getattr(X, "shape", (0, 0))
    whole = width >= encoding.width
    if not rows or (whole and (width <= _FEW_COLUMNS or rows <= FEW_OF_NUMBERS)):
        return None
    columns, known = used(), _NARROWED.get(encoding)
    if whole and width <= _FEW_COLUMNS + _COLUMNS_A_PICK * len(columns):
        return None
    if known is None or not np.array_equal(known[0], columns):
        narrow, kept = only_used(encoding, X, columns)
        if narrow is encoding:
            return None
        known = _NARROWED[encoding] = columns, narrow, kept
    return known[1:]


def _goes_by_name(X: Any, names: Sequence[str] | None) -> bool:
    return frames.are_names(names) and blocks.names_of(X) is not None


def _by_block(layout: Layout, kept: Mask) -> Iterator[tuple[Any, Mask]]:
    """Each block's name and columns, with a view of its part of `kept`."""
    return zip(layout.items(), np.split(kept, np.cumsum(blocks.widths(layout))[:-1]), strict=True)


def _keeping(encoding: Encoding, kept: Mask) -> Encoding:
    """What reads only the `kept` columns. Of an unnamed block, X has all or none."""
    layout = None
    if encoding.layout is not None:
        layout = {
            name: columns if isinstance(columns, int) else list(compress(columns, mask))
            for (name, columns), mask in _by_block(encoding.layout, kept)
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
