"""What a model learned about turning X into numbers, before any arithmetic."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import repeat
from typing import Any

import numpy as np

from nestnet._bridge import Audit
from nestnet._columns import text
from nestnet._columns.frames import Levels
from nestnet._common.stored import Stored
from nestnet._common.types import Floats, Positions
from nestnet._display.layout import counted
from nestnet._inputs import blocks
from nestnet._inputs.blocks import Blocks, Layout
from nestnet._inputs.genotypes import Genotypes, allele_pairs
from nestnet._inputs.table import Table


@dataclass(frozen=True, eq=False, repr=False)
class Encoding(Stored):
    """Turns X into the columns that a fitted model's coefficients belong to.

    A `Path` has one. Its other members are for nestnet's own use.

    Attributes
    ----------
    transformer
        The fitted `preprocess`, or None.
    width, names
        The number of columns of X (of the transformer's output, if there is one), and their names
        if it had any.
    levels
        The training levels of each categorical column, by position. None stands for missing.
    imputes
        Whether missing values are allowed.
    references
        The positions, among the encoded columns, of the reference levels.
    layout
        If X was `Blocks`, the column names of each block, or else its width.
    alleles
        If X had `Genotypes` with alleles, for each column the allele that is counted and the other,
        as in "A G", or "" if it is no variant.
    group_names, group_codes
        With `feature_groups`, their names, and each column's position among them before categories
        are encoded.
    source
        If the transformer was fitted on `Genotypes` or `Blocks`, the encoding of those.
    """

    width: int
    names: Sequence[str] | None = None
    levels: Levels = field(default_factory=dict)
    transformer: Any = None
    imputes: bool = False
    references: tuple[int, ...] = ()
    layout: Layout | None = None
    alleles: Sequence[str] | None = None
    group_names: Sequence[str] = ()
    group_codes: Positions | None = None
    source: "Encoding | None" = None

    @classmethod
    def of(cls, table: Table, levels: Levels, transformer: Any = None) -> "Encoding":
        layout, alleles = table.layout, table.alleles
        return cls(table.width, table.names, levels, transformer, layout=layout, alleles=alleles)

    @classmethod
    def of_source(cls, X: Any) -> "Encoding | None":
        """The labels that a transformer does not check, since it reads X as an array."""
        if not isinstance(X, Genotypes | Blocks):
            return None
        alleles: list[str] = []
        for block in blocks.each_block(X):
            pairs = allele_pairs(block) if isinstance(block, Genotypes) else None
            alleles += pairs or [""] * block.shape[1]
        layout = blocks.layout_of(X) if isinstance(X, Blocks) else None
        known = alleles if any(alleles) else None
        return cls(X.shape[1], blocks.names_of(X), layout=layout, alleles=known)

    def input_names(self) -> Sequence[str]:
        """The names of the columns before categories are encoded."""
        names = self._given_names()
        return _numbered(self.width) if names is None else names

    def _given_names(self) -> Sequence[str] | None:
        if self.names is not None:
            return self.names
        try:
            return [str(name) for name in self.transformer.get_feature_names_out()]
        except AttributeError:
            return None

    def feature_names(self) -> Sequence[str]:
        """The names of the encoded columns: `column=level` for a category."""
        if not self.levels:
            return list(self.input_names())
        names = []
        for j, name in enumerate(self.input_names()):
            if j in self.levels:
                names += [f"{name}={'<missing>' if v is None else v}" for v in self.levels[j]]
            else:
                names.append(name)
        return names

    def block_names(self) -> list[str]:
        """The block of each column before categories are encoded, or nothing if X had no blocks."""
        layout = self.layout or {}
        pairs = zip(layout, blocks.widths(layout), strict=True)
        return [name for name, width in pairs for _ in range(width)]

    def owners(self) -> Positions:
        """The column that each encoded column comes from."""
        return np.arange(self.width).repeat(self.sizes())

    def sizes(self) -> Positions:
        """The number of encoded columns that each column becomes."""
        sizes = np.ones(self.width, dtype=np.intp)
        sizes[list(self.levels)] = [len(known) for known in self.levels.values()]
        return sizes

    def starts(self) -> Positions:
        """The first encoded column of each column, and then their number."""
        return np.append(0, np.cumsum(self.sizes()))

    def places(self) -> dict[str, list[int]]:
        """The columns that the name of each block, and of each column, stands for."""
        places: dict[str, list[int]] = {}
        for j, block in enumerate(self.block_names()):
            places.setdefault(block, []).append(j)
        return places | {name: [j] for j, name in enumerate(self.input_names())}

    def groups(self) -> Positions | None:
        """The position of each encoded column's group among `group_names`, if there are groups."""
        return None if self.group_codes is None else np.repeat(self.group_codes, self.sizes())

    def keeps_columns(self) -> bool:
        """Whether the encoded columns are known to be those of X, in their order."""
        if self.levels or self.transformer is None:
            return not self.levels
        numbered = _numbered(getattr(self.transformer, "n_features_in_", 0))
        return self._given_names() == list(getattr(self.transformer, "feature_names_in_", numbered))

    def respelled(self, value: Mapping[str, Any]) -> dict[str, Any]:
        """A mapping by name, with each `column=level` spelled as the levels are."""
        names = self.names or ()
        prefixes = tuple(f"{names[j]}=" for j in self.levels)

        def respell(name: str) -> str:
            if not name.startswith(prefixes) or name in names:
                return name
            prefix = next(prefix for prefix in prefixes if name.startswith(prefix))
            return prefix + text.tidy(name[len(prefix) :])

        return {respell(name): item for name, item in value.items()}

    @property
    def origin(self) -> str:
        """What an error calls the table that these columns are of."""
        return "X" if self.transformer is None else "the output of preprocess"

    def per_feature(self, argument: str, value: Any, default: float) -> Floats:
        """One value for each encoded column, from a number, an array or a mapping by name.

        Names that match nothing are passed over, since one training set may lack a level.
        """
        sizes = self.sizes()
        if not isinstance(value, Mapping):
            if np.ndim(value) and np.shape(value) != (self.width,):
                by_group = self.group_codes is not None and "penalty_factor" in argument
                raise ValueError(
                    f"{argument} has {np.size(value)} values, but {self.origin} has {self.width} "
                    "columns. Give one for each column, or a mapping by name"
                    + (
                        f", such as {{{self.group_names[0]!r}: 2}} for a group."
                        if by_group
                        else "."
                    )
                )
            return np.repeat(np.broadcast_to(value, self.width), sizes).astype(np.float64)
        value, features = self.respelled(value), self.feature_names()
        by_block: Iterable[Any]
        by_block = [value.get(name, default) for name in self.block_names()] or repeat(default)
        if self.group_codes is not None and argument != "bounds":
            by_block = map(value.get, self._names_of_groups(self.group_codes, value), by_block)
        by_column = np.repeat(list(map(value.get, self.input_names(), by_block)), sizes)
        return np.array([value.get(*pair) for pair in zip(features, by_column, strict=True)], float)

    def penalty_factors(self, value: Any) -> Floats:
        """`per_feature` for a checked `penalty_factor`, which may be None."""
        return self.per_feature("penalty_factor", 1.0 if value is None else value, 1.0)

    def _names_of_groups(self, codes: Positions, named: Mapping[str, Any]) -> list[str]:
        """Each column's group. No name in `named` may be both a group and a column outside it."""
        names = [self.group_names[code] for code in codes.tolist()]
        groups = named.keys() & self.group_names
        for column, group in zip(self.input_names(), names, strict=True):
            if column in groups and column != group:
                raise ValueError(
                    f"penalty_factor names {column!r}, which is both a group of feature_groups and "
                    "a column outside that group. Rename the group, or give a factor for each "
                    "column."
                )
        return names

    def check(self, audit: Audit, *, fitted: bool = False) -> None:
        """Raises if the counts of NaNs and infinities by encoded column show unusable values.

        A model that is already `fitted` cannot be given `impute`.
        """
        missing, infinite = audit.missing, audit.infinite
        if infinite.any():
            other = (
                ", or with NaN" if self.imputes else ", or with NaN and pass impute=" * (not fitted)
            )
            raise ValueError(
                f"X has {counted(infinite.sum(), 'infinite value')} (inf), the first in column "
                f"{self.feature_names()[np.flatnonzero(infinite)[0]]!r}. Replace them with finite "
                f"values{other}."
            )
        if not self.imputes and missing.any():
            raise ValueError(
                f"X has {counted(missing.sum(), 'missing value')} (NaN), the first in column "
                f"{self.feature_names()[np.flatnonzero(missing)[0]]!r}. "
                + (
                    'Fill them, or fit the model again with impute="median".'
                    if fitted
                    else 'Pass impute="median" to fill them from each training set.'
                )
            )


def _numbered(width: int) -> list[str]:
    return [f"x{j}" for j in range(width)]
