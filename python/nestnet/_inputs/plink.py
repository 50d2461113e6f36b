"""PLINK 1 files (.bed, .bim and .fam), and dosages to and from the 2-bit codes of a .bed."""

import mmap
import os
import sys
import zlib
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from nestnet._columns import vectors
from nestnet._common.types import Codes, Floats

_MAGIC, _BY_VARIANT = b"\x6c\x1b", b"\x01"
#: The calls are recognised by so many evenly spaced stretches of so many bytes.
_STRETCHES, _STRETCH = 64, 4096
#: The variants that it takes to tell padding from a sample.
_ENOUGH = 32
#: The dosage of each code, and of each code of a flipped variant.
_DOSAGES = np.array([[2, np.nan, 1, 0], [0, np.nan, 1, 2]])
#: The cells that are converted at once.
_CHUNK = 1 << 20


@dataclass(frozen=True, eq=False)
class Source:
    """All the calls behind some `Genotypes`, and their labels as arrays of objects."""

    #: Variants × bytes, in the codes of a .bed file.
    packed: NDArray[np.uint8]
    variants: NDArray[Any] | None = None
    #: For each variant, the allele that is counted and the other, with a space between.
    alleles: NDArray[Any] | None = None
    samples: NDArray[Any] | None = None
    #: For a file: its path, a checksum of its labels and of some of its calls, and its mapping.
    path: str | None = None
    checksum: int | None = None
    mapping: mmap.mmap | None = None

    def readable(self) -> NDArray[np.uint8]:
        """`packed`. Reading past the end of a mapped file would kill the process."""
        if self.mapping is not None and self.mapping.size() < len(self.mapping):
            raise ValueError(
                f"{self.path!r} was cut short after it was opened. Restore it, and call "
                "Genotypes.from_bed again."
            )
        return self.packed


def read_bed(path: str | os.PathLike[str]) -> Source:
    """`path` names the .bed file, or is the prefix of all three."""
    prefix = os.path.abspath(os.path.expanduser(path)).removesuffix(".bed")
    bed, bim, fam = (Path(prefix + suffix) for suffix in (".bed", ".bim", ".fam"))
    for file in (bed, bim, fam):
        if not file.is_file():
            raise FileNotFoundError(
                f"There is no file {str(file)!r}. Pass the path of a PLINK 1 .bed file, with its "
                ".bim and .fam beside it. `plink2 --make-bed` converts other formats."
            )
    with bed.open("rb") as stream:
        _check_header(bed, stream.read(3))
        mapping = mmap.mmap(stream.fileno(), 0, access=mmap.ACCESS_READ)
    bim_text, fam_text = bim.read_bytes(), fam.read_bytes()
    names, alleles = _variants(bim, bim_text)
    samples = [fields[1] for fields in _lines(fam, fam_text)]
    height, size = -(-len(samples) // 4), len(mapping) - 3
    if size != len(names) * height:
        raise ValueError(
            f"{str(bed)!r} has {size:,} bytes of calls, but the {len(names):,} variants in "
            f"{bim.name} and the {len(samples):,} samples in {fam.name} need "
            f"{len(names) * height:,}. The .bed is truncated, or the .bim or the .fam is of "
            "another length. Copy all three again from one data set."
        )
    packed = np.frombuffer(mapping, np.uint8, offset=3).reshape(len(names), height)
    _check_padding(bed, packed, len(samples))
    checksum = zlib.crc32(fam_text, zlib.crc32(bim_text))
    for start in range(0, len(mapping), max(_STRETCH, len(mapping) // _STRETCHES)):
        checksum = zlib.crc32(mapping[start : start + _STRETCH], checksum)
    return Source(
        packed, labels(names), labels(alleles), labels(samples), str(bed), checksum, mapping
    )


def labels(values: list[str]) -> NDArray[Any]:
    return np.array(values, dtype=object)


def _check_header(bed: Path, header: bytes) -> None:
    if header[:2] != _MAGIC or len(header) < 3:
        raise ValueError(
            f"{str(bed)!r} is not a PLINK 1 .bed file: it does not start with the magic number "
            "6c 1b 01. Unpack it if it is compressed, or convert it with `plink2 --make-bed`."
        )
    if header[2:] != _BY_VARIANT:
        raise ValueError(
            f"{str(bed)!r} is sample-major or in another PLINK format: its magic number ends in "
            f"{header[2:].hex()}, not 01. Rewrite it with `plink2 --make-bed`."
        )


def _check_padding(bed: Path, packed: NDArray[np.uint8], samples: int) -> None:
    """A .fam that is off by up to three lines may leave the size right, but not the last byte.

    Padding is 00 by the format. Any other constant does no harm, and nor does noise, which unlike
    a sample has the code of a missing call a quarter of the time.
    """
    ends = packed[:: max(1, len(packed) // 256), -1]
    first, last, beyond = (ends >> 2 * (k % 4) & 3 for k in (0, samples - 1, samples))
    lost = samples % 4 and (beyond != beyond[0]).any() and (beyond == 1).mean() < 1 / 8
    gained = not last.any() and np.count_nonzero(first) > len(ends) / 4
    if len(ends) >= _ENOUGH and (lost or gained):
        raise ValueError(
            f"{str(bed)!r} has calls for {'more' if lost else 'fewer'} than the {samples:,} "
            "samples in its .fam, which is of another length. Copy all three files again."
        )


def _lines(file: Path, text: bytes) -> Iterator[list[str]]:
    """The six fields of each line that is not blank."""
    if not text.strip():
        raise ValueError(f"{str(file)!r} is empty. Copy it again from the data set.")
    for number, line in enumerate(text.decode("utf-8-sig", "replace").split("\n"), start=1):
        fields = line.split()
        if 0 < len(fields) < 6:
            raise ValueError(
                f"Line {number:,} of {str(file)!r} has {len(fields)} fields, not 6, so the file is "
                "truncated or damaged. Copy it again from the data set."
            )
        if fields:
            yield fields


def _variants(bim: Path, text: bytes) -> tuple[list[str], list[str]]:
    """A distinct name for each variant, whichever allele is counted, and its alleles."""
    names, alleles = [], []
    for chromosome, name, _, position, counted, other, *_ in _lines(bim, text):
        pair = sys.intern(f"{counted} {other}")
        names.append(_with_alleles(f"{chromosome}:{position}", pair) if name == "." else name)
        alleles.append(pair)
    if len(counts := Counter(names)) < len(names):
        seen: Counter[str] = Counter()
        for j, name in enumerate(names):
            if counts[name] > 1:
                seen[longer := _with_alleles(name, alleles[j])] += 1
                names[j] = longer if seen[longer] == 1 else f"{longer}#{seen[longer]}"
    return names, alleles


def _with_alleles(name: str, pair: str) -> str:
    suffix = ":" + ":".join(sorted(pair.split()))
    return name.removesuffix(suffix) + suffix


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
