"""Finds columns in use that count the rows, or that are the response in another form."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np
from scipy.special import gammaln

from nestnet._common.types import Floats, Positions
from nestnet._diagnostics.raw_columns import RawColumns
from nestnet._display.layout import listed
from nestnet._folds.splits import Splits
from nestnet._model.path import Path, used_columns

#: The rows that every column is tried on first, and those that the survivors are tried on next.
_GLANCE, _LOOK = 12, 100
#: A pattern counts if the log of its chance, in any of the columns, is below this.
_CHANCE = math.log(1e-5)
#: With this many distinct values on both sides, one order is no accident of a few clusters.
_MANY_VALUES = 20


def suspect_column(raw: RawColumns, model: Path, target: int, splits: Splits | None) -> str | None:
    """`splits` are those that the model is judged on, if any."""
    data = raw.data
    glance = raw.sample(_GLANCE)
    if data.table is None:
        used = np.arange(len(raw.places))
    else:
        used = used_columns(model).astype(np.intp)
        if model.encoding.levels:
            used = np.flatnonzero(np.isin(raw.encoded(model), used, kind="table"))

    def names(columns: list[int], rows: Positions) -> list[str]:
        kept = [j for j in columns if data.table is not None or raw.affects(model, j, rows)]
        return [raw.name(raw.places[j]) for j in kept]

    messages, copies = [], set()
    # A lone column that matches y is an exact law, with nothing for it to have slipped in among.
    giveaways = data.response.giveaways(target) if model.encoding.width > 1 else ()
    for what, values, is_label in giveaways:
        weighed = values if data.weights is None else values[raw.rows]
        ends = raw.rows[[weighed.argmin(), weighed.argmax()]]
        columns = _copies(raw, used, values, ends, is_label)
        copies.update(columns)
        found = names(columns, ends)
        if is_label:
            found += _matching_categories(raw, model, weighed)
        if found:
            messages.append(
                f"{_subject(found)} {what}, as given or recoded, so the model reads the answer. "
                "Drop it from X."
            )
    counters = [j for j in _counters(raw, used, glance) if j not in copies]
    if counters and not _in_time(raw, splits) and (found := names(counters, glance)):
        messages.append(
            f"{_subject(found)} a count of the rows, such as a saved index or a running ID, which "
            "says nothing about new rows. Drop it from X, or pass time= too if it is a trend."
        )
    return " ".join(messages) or None


def _subject(names: list[str]) -> str:
    return f"Column {names[0]!r} is" if len(names) == 1 else f"Each of columns {listed(names)} is"


def _in_time(raw: RawColumns, splits: Splits | None) -> bool:
    """Whether the rows are taken to be in time order, where a count may be a trend."""
    if raw.data.time is not None:
        return True
    return splits is not None and len(splits) > 1 and all(a[-1] < b[0] for a, b in splits)


def _copies(
    raw: RawColumns, columns: Positions, y: Floats, ends: Positions, is_label: bool
) -> list[int]:
    """The columns that recode y. `ends` are the rows of its least and greatest value."""
    for count in (_GLANCE, _LOOK):
        if not len(columns):
            return []
        rows = np.concatenate([ends, raw.sample(count)])
        rows = rows[y[rows].argsort(kind="stable")]
        ordered = y[rows]
        tied = ordered[1:] == ordered[:-1]

        def follows(cells: Floats, _: Any, tied: Any = tied) -> Any:
            # A missing value compares as False, and so rules nothing out.
            steps = cells[1:] - cells[:-1]
            if is_label:
                return ~(np.abs(steps[tied]) > 0).any(axis=0) & steps.any(axis=0)
            steps = steps[~tied]
            return (steps > 0).any(axis=0) != (steps < 0).any(axis=0)

        columns = raw.sift(rows, columns, follows)
    if not len(columns):
        return []
    test, limit = _by_label if is_label else _by_order, _CHANCE - math.log(len(raw.places))
    found = []
    for j in columns.tolist():
        values = raw.column(j)
        known = ~np.isnan(values)
        if test(values[known], y[raw.rows][known]) < limit:
            found.append(j)
    return found


def _log_chance(values: Any) -> float:
    """The log of the chance that shuffling the values gives one particular arrangement."""
    counts = np.unique(values, return_counts=True)[1]
    return float(gammaln(counts + 1).sum() - gammaln(len(values) + 1))


def _by_label(values: Any, labels: Floats) -> float:
    """The log chance of a column that is constant within each label, or 0 if it is not."""
    _, first, codes = np.unique(labels, return_index=True, return_inverse=True)
    return _log_chance(values) if (values == values[first][codes]).all() else 0.0


def _by_order(values: Floats, y: Floats) -> float:
    """The log chance of a column that puts the rows in the order of y or its reverse, or 0."""
    # Neighbouring rows rule out nearly any column, without a sort.
    together = np.sign(np.diff(values)) * np.sign(np.diff(y))
    if (together > 0).any() and (together < 0).any():
        return 0.0
    for signed in (values, -values):
        order = np.lexsort((signed, y))
        steps, y_steps = np.diff(signed[order]), np.diff(y[order])
        one_to_one = np.array_equal(steps > 0, y_steps > 0)
        # Either may be the other rounded.
        rounded = min(np.count_nonzero(steps), np.count_nonzero(y_steps)) >= _MANY_VALUES
        if (steps >= 0).all() and (one_to_one or rounded):
            return max(_log_chance(values), _log_chance(y))
    return 0.0


def _matching_categories(raw: RawColumns, model: Path, labels: Floats) -> Iterator[str]:
    """The categorical columns in use that recode the labels of `raw.rows`."""
    if (table := raw.data.table) is None or not table.categories:
        return
    starts = model.encoding.starts()
    used, limit = used_columns(model), _CHANCE - math.log(table.width)
    for j, category in table.categories.items():
        codes = category.codes[raw.rows]
        if (
            len(np.unique(codes[:_LOOK][labels[:_LOOK] == labels[0]])) == 1
            and ((starts[j] <= used) & (used < starts[j + 1])).any()
            and _by_label(codes, labels) < limit
        ):
            yield raw.name(j)


def _counters(raw: RawColumns, columns: Positions, glance: Positions) -> list[int]:
    """The columns of whole numbers that never repeat, in a range so tight that chance would."""

    def whole_and_distinct(cells: Floats, _: Any) -> Any:
        if (passed := (cells == np.rint(cells)).all(axis=0)).any():
            cells.sort(axis=0)
            passed &= cells[-1] - cells[0] >= len(raw.rows) / 4
            passed &= (cells[1:] > cells[:-1]).all(axis=0)
        return passed

    for rows in (glance, raw.sample(_LOOK), raw.rows):
        if not len(columns := raw.sift(rows, columns, whole_and_distinct)):
            return []

    def crowded(cells: Floats, _: Any) -> Any:
        cells = cells - cells.min(axis=0)
        n, step = len(cells), np.gcd.reduce(cells.clip(max=2**53).astype(np.int64), axis=0)
        slots = (cells.max(axis=0) / step + 1).clip(n, 1e10)
        # The birthday problem: n draws from the slots all differ.
        chance = gammaln(slots + 1) - gammaln(slots - n + 1) - n * np.log(slots)
        return chance < _CHANCE - math.log(len(raw.places))

    if not len(columns := raw.sift(raw.rows, columns, crowded)):
        return []
    # Where most columns are like this, they are ranks, and only one in row order is a count.
    alike = raw.sift(glance, raw.stored_in(glance), whole_and_distinct)
    if 2 * len(alike) > (width := max(len(raw.places), 4)):
        alike = raw.sift(raw.rows, raw.sift(raw.rows, alike, whole_and_distinct), crowded)
        if 2 * len(alike) > width:
            columns = raw.sift(raw.rows, columns, lambda x, _: (x[1:] > x[:-1]).all(axis=0))
    return list(columns.tolist())
