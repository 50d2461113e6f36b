"""Genotype calls at 2 bits each, and views of them."""

import os
from collections import Counter
from collections.abc import Sequence
from typing import Any
from weakref import WeakValueDictionary

import numpy as np
import scipy.sparse as sp
from numpy.typing import NDArray

from nestnet._bridge import Matrix, resources
from nestnet._bridge.matrix import Packed
from nestnet._columns import frames, vectors
from nestnet._columns.alignment import Sampled, index_names
from nestnet._common.stored import FORMAT, Stored, freeze
from nestnet._common.types import Codes, Mask
from nestnet._inputs.plink import Source, labels, pack, read_bed, unpack

#: The files that are open, by path and checksum, so that unpickled views share their labels.
_OPEN: WeakValueDictionary[tuple[str | None, int | None], Source] = WeakValueDictionary()
#: What PLINK writes for an allele that no sample has.
_UNKNOWN = {"0", "."}


class Genotypes(Stored, Packed, Sampled):
    """Calls of 0, 1, 2 or missing, as samples × variants at 2 bits each, to be used as X.

    Make one with `from_bed` or `from_array`. `G[rows]`, `G[:, columns]` and `G[rows, columns]` are
    views, by slice, positions, mask or names. A view copies no calls, and has two dimensions.
    `len(G)` counts the samples. `numpy.asarray(G)` is float64, with NaN for a missing call.

    Attributes
    ----------
    shape, ndim, nbytes
        The samples and the variants; 2; and the size of these calls, packed.
    variants, samples
        Their names, or None.
    alleles
        For each variant the allele that is counted and the other one, or None.
    path
        The .bed file that is mapped, or None.

    Examples
    --------
    >>> import numpy as np
    >>> from nestnet import Genotypes
    >>> G = Genotypes.from_array([[0, 1], [2, -1], [1, 1]], variants=["rs1", "rs2"])
    >>> np.asarray(G[:2, ["rs2"]]).tolist()
    [[1.0], [nan]]
    """

    ndim = 2
    _source: Source
    #: The source's sample in each row and variant in each column, and which count the other allele.
    _rows: Codes
    _columns: Codes
    _flipped: Mask

    def __init__(self, dosages: object = None) -> None:
        raise TypeError("Use Genotypes.from_bed(path) or Genotypes.from_array(dosages).")

    @classmethod
    def from_bed(cls, path: str | os.PathLike[str]) -> "Genotypes":
        """Maps a PLINK 1 .bed file, by its name or its prefix, with its .bim and .fam beside it.

        Values count allele A1, the fifth field of the .bim.
        """
        if not isinstance(path, str | os.PathLike):
            raise TypeError(f"path must name a .bed file, but is a {type(path).__name__}.")
        source = _opened(path)
        assert source.samples is not None
        return cls._whole(source, len(source.samples))

    @classmethod
    def from_array(cls, dosages: Any, *, variants: Any = None, alleles: Any = None) -> "Genotypes":
        """Packs samples × variants of 0, 1 and 2. A negative, NaN or masked call is missing.

        `variants` names the columns, as a data frame does. `alleles` has a pair for each: the
        allele that is counted, and the other. A pandas index names the samples, unless it is
        0, 1, ...
        """
        samples = dosages.samples if isinstance(dosages, Genotypes) else index_names(dosages)
        if isinstance(dosages, Genotypes):
            if variants is None and alleles is None:
                return dosages
            variants = dosages.variants if variants is None else variants
            alleles = dosages.alleles if alleles is None else alleles
        if frames.is_frame(dosages):
            given = frames.column_names(dosages, "dosages")
            variants = given if variants is None and frames.are_names(given) else variants
        if not isinstance(dosages, np.ma.MaskedArray):
            dosages = vectors.as_array(
                dosages.astype(np.float32) if sp.issparse(dosages) else dosages
            )
        if dosages.ndim != 2 or not dosages.size:
            raise ValueError(f"dosages has shape {dosages.shape}. Give it samples × variants.")
        if dosages.dtype.kind not in "biufO":
            raise TypeError(f"dosages must hold the numbers 0, 1 and 2, not {dosages.dtype}.")
        names, pairs = _given_labels(variants, alleles, dosages.shape[1])
        ids = None if samples is None else labels([*samples])
        return cls._whole(Source(pack(dosages), names, pairs, ids), len(dosages))

    @classmethod
    def _whole(cls, source: Source, samples: int) -> "Genotypes":
        rows, columns = (np.arange(n, dtype=np.uint32) for n in (samples, len(source.packed)))
        return cls._view(source, rows, columns, np.zeros(len(columns), bool))

    @classmethod
    def _view(cls, source: Source, rows: Codes, columns: Codes, flipped: Any) -> "Genotypes":
        view = object.__new__(cls)
        vars(view).update(_source=source, _rows=rows, _columns=columns, _flipped=flipped)
        return view

    @property
    def shape(self) -> tuple[int, int]:
        return len(self._rows), len(self._columns)

    @property
    def nbytes(self) -> int:
        return -(-len(self._rows) // 4) * len(self._columns)

    @property
    def path(self) -> str | None:
        return self._source.path

    @property
    def variants(self) -> NDArray[Any] | None:
        return None if self._source.variants is None else self._source.variants[self._columns]

    @property
    def samples(self) -> NDArray[Any] | None:
        return None if self._source.samples is None else self._source.samples[self._rows]

    @property
    def alleles(self) -> NDArray[Any] | None:
        pairs = allele_pairs(self)
        return None if pairs is None else np.array([pair.split() for pair in pairs], dtype=object)

    def __len__(self) -> int:
        return len(self._rows)

    def __getitem__(self, key: Any) -> "Genotypes":
        if isinstance(key, tuple) and len(key) != 2:
            raise IndexError("Index Genotypes as G[rows], G[:, columns] or G[rows, columns].")
        rows, columns = key if isinstance(key, tuple) else (key, ...)
        rows = _positions(rows, "sample", self._rows, self._source.samples)
        columns = _positions(columns, "variant", self._columns, self._source.variants)
        chosen: Any = self._rows[rows], self._columns[columns], self._flipped[columns]
        return self._view(self._source, *[np.ascontiguousarray(part) for part in chosen])

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> NDArray[Any]:
        if copy is False:
            raise ValueError("Genotypes cannot become an array without a copy.")
        rows, columns = self.shape
        resources.require(8 * rows * columns, f"{rows:,} × {columns:,} genotypes as an array")
        dosages = unpack(self._source.readable(), self._rows, self._columns, self._flipped)
        if dtype is not None and np.dtype(dtype).kind in "biu" and np.isnan(dosages).any():
            raise ValueError(f"{np.dtype(dtype)} cannot hold missing calls. Ask for floats.")
        return np.asarray(dosages, dtype)

    def __repr__(self) -> str:
        origin = "" if self.path is None else f", from {self.path!r}"
        return f"<Genotypes: {len(self):,} samples × {self.shape[1]:,} variants{origin}>"

    def _lend(self) -> Matrix:
        return Matrix.calls(self._source.readable(), self._rows, self._columns, self._flipped)

    def __getstate__(self) -> dict[str, Any]:
        """A file goes as its path. Calls in memory go without the variants that are out of view."""
        source, columns = self._source, self._columns
        state: dict[str, Any] = {"_format": FORMAT, "rows": _compact(self._rows)}
        if self._flipped.any():
            state["flipped"] = self._flipped
        if source.path is not None:
            return state | {
                "path": source.path,
                "checksum": source.checksum,
                "columns": _compact(columns),
            }
        parts = {"packed": source.packed, "variants": source.variants, "alleles": source.alleles}
        if len(columns) < len(source.packed):
            kept = np.unique(columns)
            columns = np.searchsorted(kept, columns).astype(np.uint32)
            parts = {name: None if part is None else part[kept] for name, part in parts.items()}
        if source.samples is not None:
            state["samples"] = source.samples
        return state | parts | {"columns": _compact(columns)}

    def _restore(self, state: dict[str, Any]) -> None:
        if "path" in state:
            self._source = _OPEN.get((state["path"], state["checksum"])) or _opened(state["path"])
            if self._source.checksum != state["checksum"]:
                raise ValueError(
                    f"{state['path']!r}, or its .bim or .fam, has changed since these Genotypes "
                    "were pickled. Restore the files, or call Genotypes.from_bed again."
                )
        else:
            freeze([state["packed"]])
            named = state["variants"], state["alleles"], state.get("samples")
            self._source = Source(state["packed"], *named)
        self._rows, self._columns = (
            np.arange(*index, dtype=np.uint32) if isinstance(index, tuple) else index
            for index in (state["rows"], state["columns"])
        )
        self._flipped = state.get("flipped", np.zeros(len(self._columns), bool))


def _opened(path: str | os.PathLike[str]) -> Source:
    source = read_bed(path)
    _OPEN[source.path, source.checksum] = source
    return source


def _compact(index: NDArray[Any]) -> tuple[int, int] | Codes:
    """Consecutive positions as their start and stop."""
    if len(index) and (np.diff(index.astype(np.int64)) == 1).all():
        return int(index[0]), int(index[-1]) + 1
    return index.astype(np.uint32)


def _positions(key: Any, what: str, view: Codes, names: NDArray[Any] | None) -> Any:
    """A key as a slice, a mask or positions in `view`, which has the source's numbers."""
    if key is ... or isinstance(key, slice):
        return slice(None) if key is ... else key
    key = np.atleast_1d(np.asarray(key))
    if key.ndim > 1 or (key.size and key.dtype.kind not in "biuUTO"):
        raise IndexError(f"Choose {what}s by a slice, a mask, positions or names, not {key!r}.")
    if key.dtype.kind in "biu" or not key.size:
        return key if key.size else key.astype(np.intp)
    if names is None:
        raise KeyError(f"These Genotypes have no {what} names. Choose {what}s by position.")
    present = names[view].tolist()
    position, counts = {name: at for at, name in enumerate(present)}, Counter(present)
    for name in key.tolist():
        if counts[name] != 1:
            fault = f"are {counts[name]} {what}s named" if counts[name] else f"is no {what}"
            raise KeyError(f"There {fault} {name!r} in these Genotypes. See their {what}s.")
    return np.array([position[name] for name in key.tolist()], np.intp)


def _given_labels(variants: Any, alleles: Any, width: int) -> tuple[Any, Any]:
    if variants is not None:
        if np.shape(variants) != (width,):
            raise ValueError(f"variants must have a name for each of the {width:,} columns.")
        variants = labels([str(name) for name in variants])
        _check_distinct("variants", variants.tolist())
    if alleles is not None:
        if variants is None:
            raise ValueError("alleles are matched by variant. Pass variants= too.")
        pairs = np.asarray(alleles, dtype=object)
        words = all(isinstance(a, str) and a.split() == [a] for a in pairs.flat)
        if pairs.shape != (width, 2) or not words:
            raise ValueError(
                f'alleles must have a pair such as ("A", "G") for each of the {width:,} columns.'
            )
        alleles = labels([f"{counted} {other}" for counted, other in pairs])
    return variants, alleles


def _check_distinct(argument: str, names: Sequence[str]) -> None:
    if len(set(names)) < len(names):
        name, count = Counter(names).most_common(1)[0]
        raise ValueError(f"{argument} has the variant {name!r} {count} times. Keep it once.")


def variant_names(G: Genotypes, argument: str = "X") -> list[str] | None:
    if (variants := G.variants) is None:
        return None
    names: list[str] = variants.tolist()
    # Those of a source are distinct.
    if not (G._columns[1:] > G._columns[:-1]).all():
        _check_distinct(argument, names)
    return names


def allele_pairs(G: Genotypes) -> list[str] | None:
    """For each variant, the allele that is counted and the other, with a space between."""
    if G._source.alleles is None:
        return None
    pairs: list[str] = G._source.alleles[G._columns].tolist()
    for j in np.flatnonzero(G._flipped):
        pairs[j] = " ".join(pairs[j].split()[::-1])
    return pairs


def stacked(top: Genotypes, bottom: Genotypes) -> Genotypes:
    """The rows of both, without their labels unless they are views of the same variants."""
    same = np.array_equal(top._columns, bottom._columns) and np.array_equal(
        top._flipped, bottom._flipped
    )
    if same and top._source is bottom._source:
        return top._view(top._source, np.r_[top._rows, bottom._rows], top._columns, top._flipped)
    return Genotypes.from_array(np.concatenate([top, bottom]))


def counting(G: Genotypes, wanted: Sequence[str]) -> Genotypes:
    """G, flipped where need be to count the first allele of each pair in `wanted`."""
    pairs, flipped = allele_pairs(G), G._flipped.copy()
    if pairs is None or pairs == wanted:
        return G
    for j, (found, fitted) in enumerate(zip(pairs, wanted, strict=True)):
        if (
            fitted
            and found != fitted
            and not _agree(ours := fitted.split(), theirs := found.split())
        ):
            if not _agree(ours, theirs[::-1]):
                assert G.variants is not None
                raise ValueError(
                    f"Variant {G.variants[j]!r} has alleles {'/'.join(theirs)} in X, but had "
                    f"{'/'.join(ours)} when the model was fitted. Put both on one strand and one "
                    "genome build, as with `plink --flip`."
                )
            flipped[j] ^= True
    return G._view(G._source, G._rows, G._columns, flipped)


def _agree(ours: list[str], theirs: list[str]) -> bool:
    """Whether some allele is in the same place in both, and the other may be."""
    known = [
        (a.upper(), b.upper())
        for a, b in zip(ours, theirs, strict=True)
        if _UNKNOWN.isdisjoint((a, b))
    ]
    blank = _UNKNOWN.issuperset(ours) or _UNKNOWN.issuperset(theirs)
    return blank or (bool(known) and all(a == b for a, b in known))
