"""Between arrays of dosages and the 2-bit codes of a .bed file."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from nestnet._columns import vectors
from nestnet._common.types import Codes, Floats

#: The dosage of each code, and of each code of a flipped variant.
_DOSAGES = np.array([[2, np.nan, 1, 0], [0, np.nan, 1, 2]])
#: The cells that are converted at once.
_CHUNK = 1 << 20


def pack(dosages: Any) -> NDArray[np.uint8]:
    """From samples × variants, in an array that may be masked or mapped, variants × bytes."""
    rows, columns = dosages.shape
    packed = np.zeros((columns, -(-rows // 4)), np.uint8)
    width = min(columns, 1024)
    height = _CHUNK // width // 4 * 4
    for top in range(0, rows, height):
        for left in range(0, columns, width):
            codes = _codes(dosages[top : top + height, left : left + width], top, left)
            merged = codes[::4].copy()
            for k in (1, 2, 3):
                merged[: len(codes[k::4])] |= codes[k::4] << 2 * k
            packed[left : left + width, top // 4 : top // 4 + len(merged)] = merged.T
    return packed


def _codes(part: Any, top: int, left: int) -> NDArray[np.uint8]:
    values, masked = np.ma.getdata(part), np.ma.getmask(part)
    if values.dtype.kind == "O":
        try:
            values = np.where(vectors.missing(values), np.nan, values).astype(np.float64)
        except (TypeError, ValueError) as error:
            raise TypeError(f"dosages must hold the numbers 0, 1 and 2: {error}.") from None
    called = (values >= 0) & ~masked
    none, one = called & (values == 0), called & (values == 1)
    if (wrong := called & ~(none | one | (values == 2))).any():
        row, column = np.argwhere(wrong)[0]
        raise ValueError(
            f"dosages has {values[row, column]} in row {top + row}, column {left + column}. A call "
            "is 0, 1 or 2, or negative, NaN or masked if it is missing. Round imputed dosages, or "
            "use them as X without Genotypes."
        )
    return np.asarray((none | ~called).view(np.uint8) | (none | one).view(np.uint8) << 1)


def unpack(packed: NDArray[np.uint8], samples: Codes, variants: Codes, flipped: Any) -> Floats:
    """Samples × variants, with NaN for a missing call."""
    dosages = np.empty((len(variants), len(samples)))
    places, shifts = samples >> 2, (2 * (samples & 3)).astype(np.uint8)
    step = max(1, _CHUNK // max(1, len(samples)))
    for part in (slice(start, start + step) for start in range(0, len(variants), step)):
        codes = packed[variants[part, None], places] >> shifts & 3
        dosages[part] = _DOSAGES.take(codes | flipped[part, None].view(np.uint8) << 2)
    return dosages.T
