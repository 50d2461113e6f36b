"""Reads a Cox model's y, and the times at which it is asked about."""

from collections.abc import Mapping, Set
from typing import Any

import numpy as np

from nestnet._columns import frames, vectors
from nestnet._common.types import Floats

#: Times are compared at this many significant digits. A difference of two decimal years keeps
#: about 11, and the seconds since 1970 need 10.
_DIGITS = 10
_SCALES = 10.0 ** np.arange(300)


def rounded(times: Floats) -> Floats:
    """Times as they are compared, so that 0.1 + 0.2 ties with 0.3. Whole numbers stay as they are.

    Each is rounded on its own: merging near neighbours would let held-out rows join training times.
    """
    magnitude = np.floor(np.log10(np.maximum(np.abs(times), 1e-280)))
    scale = _SCALES[np.maximum(_DIGITS - 1 - magnitude, 0).astype(np.intp)]
    return np.asarray(np.rint(times * scale) / scale)


def read_times(name: str, times: Any) -> Floats:
    """A time or a list of them. Timedeltas are counted in days."""
    array = np.atleast_1d(vectors.as_array(times))
    if isinstance(times, Set | Mapping) or array.dtype == bool:
        raise TypeError(f"{name} must be a time or a list of times, not {times!r}.")
    if array.ndim > 1 and array.shape[1:] != (1,):
        raise ValueError(f"{name} has shape {array.shape}. Give a list of times, for all rows.")
    return vectors.durations(name, array, len(array))


def times_and_events(y: Any, rows: int) -> tuple[Floats, Floats, Floats | None]:
    """The time at which each row ends, its event, and its start if y has three columns."""
    *starts, times, events = _columns(y, rows)
    event = _events(events, rows, bool(starts))
    time = vectors.durations(f"The {'stop' if starts else 'time'} column of y", times, rows)
    if time.min() < 0:
        raise ValueError(f"y has a negative time in row {time.argmin()}. Times must be 0 or more.")
    if not starts:
        return time, event, None
    start = vectors.durations("The start column of y", starts[0], rows)
    if (empty := rounded(start) >= rounded(time)).any():
        row = empty.argmax()
        raise ValueError(
            f"y has a start that is not before its stop in {empty.sum():,} of its rows, such as "
            f"row {row}: ({start[row]:g}, {time[row]:g}]. Such a row is never at risk. Drop those "
            "rows, or check that the columns are (start, stop, event)."
        )
    return time, event, start


def _columns(y: Any, rows: int) -> list[Any]:
    """The two or three columns, with the events last."""
    if len(getattr(getattr(y, "dtype", None), "names", None) or ()) in (2, 3):
        columns = [y[name] for name in y.dtype.names]
    elif isinstance(y, tuple) and len(y) in (2, 3) and (rows != len(y) or hasattr(y[0], "shape")):
        columns = list(y)
    elif frames.is_frame(y) and y.shape[1] in (2, 3):
        columns = [vectors.as_array(frames.select(y, [j])) for j in range(y.shape[1])]
    else:
        array = vectors.as_array(y)
        if array.ndim != 2 or array.shape[1] not in (2, 3):
            raise ValueError(
                f"y has shape {array.shape}. CoxNetCV needs two columns, (time, event); three, "
                "(start, stop, event); or a scikit-survival array. Join columns in a tuple."
            )
        columns = list(array.T)
    return [*columns[1:], columns[0]] if np.asarray(columns[0]).dtype == bool else columns


def _events(column: Any, rows: int, has_start: bool) -> Floats:
    place, times = ("third", "start, stop") if has_start else ("second", "time")
    rule = f"The {place} column of y must be 1 for an event and 0 for censoring, but"
    array = vectors.as_array(column)
    items = array.ravel().tolist() if array.dtype.kind in "UO" else []
    if words := sorted({item for item in items if isinstance(item, str)}):
        raise ValueError(
            f"{rule} it holds text: {', '.join(map(repr, words[:4]))}. Pass "
            f"({times}, status == word), with the word that marks an event."
        )
    timed = array.dtype.kind == "m"
    event = (vectors.durations if timed else vectors.numbers)("The event column of y", array, rows)
    if (wrong := (event != 0) & (event != 1)).any():
        codes = set(np.unique(event).tolist())
        if codes <= {1, 2}:
            found = "it is coded 1 and 2"
            fix = f"If 2 is an event, as in R, pass ({times}, status == 2)."
        elif codes <= set(range(-1, 5)):
            found = f"it has the codes {', '.join(f'{code:g}' for code in sorted(codes))}"
            fix = f"Pass ({times}, status == code), with the code of the event of interest."
        else:
            found = f"row {wrong.argmax()} has {event[wrong.argmax()]:g}"
            fix = f"Pass the columns as ({times}, event)."
        raise ValueError(f"{rule} {found}. {fix}")
    return event
