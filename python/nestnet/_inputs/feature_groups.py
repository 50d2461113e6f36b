"""`feature_groups`: the columns that are penalised, and so selected, together."""

import numbers
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from itertools import chain
from typing import Any, Literal, NamedTuple, TypeAlias

import numpy as np

from nestnet._columns import frames, text, vectors
from nestnet._columns.alignment import index_names, pandas_index
from nestnet._common.types import Floats, Positions
from nestnet._inputs.encoding import Encoding
from nestnet._inputs.transformers import ends_in_selector

_FORMS = (
    'a label for each column, a mapping from each group\'s name to its columns, or "categories"'
)


class Labels(NamedTuple):
    """The groups' names, and each column's position among them."""

    names: tuple[str, ...]
    codes: Positions


#: In a mapping, each group has names of columns or blocks, positions, slices and masks.
FeatureGroups: TypeAlias = Literal["categories"] | Labels | dict[str, list[Any]]


def read_groups(value: Any) -> FeatureGroups | None:
    """A series has the labels by column name, unless its index is 0, 1, ...

    A series of lists, as from `groupby`, is a mapping.
    """
    if value is None:
        return None
    if isinstance(value, str) and value == "categories":
        return "categories"
    is_series = pandas_index(value) is not None and not frames.is_frame(value)
    if isinstance(value, Mapping) or (is_series and any(map(_is_collection, value))):
        groups = {str(name): _members(name, columns) for name, columns in value.items()}
        _check_direction(value)
        if len(groups) < len(value):
            raise ValueError("feature_groups has two groups of one name, such as 1 and '1'.")
        return groups
    if isinstance(value, str | bytes | Iterator | set | frozenset) or not hasattr(value, "__len__"):
        raise ValueError(f"feature_groups must be {_FORMS}, not {value!r}.")
    labels = _labels(value)
    if (index := index_names(value)) is None:
        return labels
    groups = {name: [] for name in labels.names}
    for column, code in zip(index, labels.codes.tolist(), strict=True):
        groups[labels.names[code]].append(column)
    return groups


def _check_direction(mapping: Any) -> None:
    """Single values that repeat are the labels of columns, since groups may not overlap."""
    values = [value for _, value in mapping.items()]
    if values and all(isinstance(value, str | numbers.Integral) for value in values):
        ((label, count),) = Counter(values).most_common(1)
        if count > 1:
            raise ValueError(
                f"feature_groups maps {count} names to {label!r}, but it goes from each group's "
                "name to its columns, and groups may not overlap. If it goes from each column to "
                "its group, pass pandas.Series(mapping)."
            )


def _labels(value: Any) -> Labels:
    nested = isinstance(value, list | tuple) and any(map(_is_collection, value))
    if nested or (array := vectors.as_array(value)).ndim != 1 or not len(array):
        raise ValueError(
            f"feature_groups must be {_FORMS}. For lists of columns, pass dict(enumerate(lists))."
        )
    if (gaps := vectors.blank_or_missing(array)).any():
        raise ValueError(
            f"feature_groups has no label for column {gaps.argmax()}. Give it a label of its own, "
            "or pass a mapping, in which the columns that are not named stand alone."
        )
    distinct, codes = vectors.labels("feature_groups", array, len(array), text.tidy)
    if isinstance(distinct[0], str | bytes):
        text.check_case("feature_groups", distinct.tolist())
    return Labels(tuple(map(frames.spelled, distinct.tolist())), codes)


def _is_collection(value: Any) -> bool:
    return isinstance(value, Iterable) and not isinstance(value, str | bytes)


def _members(group: Any, columns: Any) -> list[Any]:
    if isinstance(columns, Iterator):
        raise TypeError(f"feature_groups has an iterator for {group!r}. Pass a list.")
    members = [*columns] if _is_collection(columns) else [columns]
    if members and all(isinstance(member, bool | np.bool_) for member in members):
        if (labels := index_names(columns)) is not None:
            return [name for name, chosen in zip(labels, members, strict=True) if chosen]
        return [np.array(members)]
    for member in members:
        if isinstance(member, bool) or not isinstance(member, str | numbers.Integral | slice):
            raise ValueError(
                f"feature_groups has {member!r} among the columns of {group!r}. Give names, "
                "positions, a slice or a mask."
            )
    if len(members) > 2 and all(member in (0, 1) for member in members):
        raise ValueError(
            f"feature_groups has only 0s and 1s for {group!r}, which would be read as the first "
            "two columns. For a mask, give True and False."
        )
    return members


def named_columns(groups: FeatureGroups | None) -> Iterator[str]:
    """The names by which the user picked out columns or blocks."""
    for members in groups.values() if isinstance(groups, dict) else ():
        yield from (str(member) for member in members if isinstance(member, str))


def group_names(groups: FeatureGroups | None) -> frozenset[str]:
    """The names that the user gave to groups."""
    return frozenset(
        groups.names if isinstance(groups, Labels) else groups if isinstance(groups, dict) else ()
    )


def with_groups(encoding: Encoding, groups: FeatureGroups | None) -> Encoding:
    """Gives each column its group. One that is in none makes a group with its own levels."""
    if groups is None:
        return encoding
    if encoding.transformer is not None and ends_in_selector(encoding.transformer):
        _check_by_name(groups)
    if not isinstance(groups, Labels):
        groups = _assign(encoding, {} if isinstance(groups, str) else groups)
    elif len(groups.codes) != encoding.width:
        raise ValueError(
            f"feature_groups has {len(groups.codes)} labels, but {encoding.origin} has "
            f"{encoding.width} columns. Give one for each column, before categories are encoded, "
            "or a mapping from each group's name to its columns."
        )
    return replace(encoding, group_names=groups.names, group_codes=groups.codes)


def _check_by_name(groups: FeatureGroups) -> None:
    members = chain(*groups.values()) if isinstance(groups, dict) else ()
    if isinstance(groups, Labels) or not all(isinstance(member, str) for member in members):
        raise ValueError(
            "feature_groups goes by position, but the selector in preprocess keeps other columns "
            "in each training set. Map each group to the names of its columns ('x0', 'x1' and so "
            "on for an array), or use screen=, which keeps groups whole."
        )


def _assign(encoding: Encoding, groups: dict[str, list[Any]]) -> Labels:
    """Names that match nothing are passed over, since `preprocess` may drop their columns."""
    columns, codes, names = encoding.input_names(), np.full(encoding.width, -1), list[str]()
    places = encoding.places()
    for name, members in groups.items():
        _check_numbers(places, name, members)
        found = [j for member in members for j in _positions(encoding, places, name, member)]
        if shared := [j for j in found if codes[j] >= 0]:
            raise ValueError(
                f"feature_groups has column {columns[shared[0]]!r} in both "
                f"{names[codes[shared[0]]]!r} and {name!r}, but groups may not overlap. Keep it in "
                "one, or give each group a copy of the column."
            )
        if found:
            codes[found] = len(names)
            names.append(name)
    alone = np.flatnonzero(codes < 0)
    codes[alone] = len(names) + np.arange(len(alone))
    names += [columns[j] + " (alone)" * (columns[j] in groups) for j in alone.tolist()]
    return Labels(tuple(names), codes)


def _check_numbers(places: dict[str, list[int]], group: str, members: list[Any]) -> None:
    """Refuses numbers of which only some are names, as the others would pass for positions."""
    integers = [member for member in members if isinstance(member, numbers.Integral)]
    renamed = [number for number in integers if places.get(str(number), [number]) != [number]]
    if renamed and (unknown := [number for number in integers if str(number) not in places]):
        raise ValueError(
            f"feature_groups has {renamed[0]} and {unknown[0]} in {group!r}. The first is the name "
            "of a column, and the second is not. Give only names, or for positions a mask."
        )


def _positions(
    encoding: Encoding, places: dict[str, list[int]], group: str, member: Any
) -> Iterable[int]:
    width = encoding.width
    if isinstance(member, np.ndarray):
        if len(member) != width:
            raise ValueError(
                f"feature_groups has a mask of {len(member)} values for {group!r}, but there are "
                f"{width} columns. Give a value for each."
            )
        return [*np.flatnonzero(member)]
    if isinstance(member, slice):
        if not all(isinstance(end, numbers.Integral | None) for end in (member.start, member.stop)):
            raise ValueError(f"feature_groups has {member} for {group!r}. Slice by position.")
        return range(width)[member]
    # A frame's columns may be named by numbers.
    if (name := str(member)) in places:
        return places[name]
    if isinstance(member, str):
        owner = places.get(member.partition("=")[0], [None])[0]
        if owner in encoding.levels:
            raise ValueError(
                f"feature_groups names the level {member!r} in {group!r}, but levels share their "
                f"column's group. Name the column, {member.partition('=')[0]!r}."
            )
        return ()
    if not -width <= member < width:
        raise ValueError(
            f"feature_groups has the position {member} in {group!r}, but there are {width} "
            "columns. Count them from 0, before categories are encoded."
        )
    return [range(width)[member]]


def check_one_factor(encoding: Encoding, factors: Floats) -> None:
    """Refuses a group whose encoded columns differ in their factors, other than by infinity."""
    if (codes := encoding.groups()) is None:
        return
    columns = np.flatnonzero(factors < np.inf)
    last = np.zeros(len(encoding.group_names), np.intp)
    last[codes[columns]] = columns
    if (differs := factors[columns] != factors[last[codes[columns]]]).any():
        first, names = columns[differs.argmax()], encoding.feature_names()
        other, group = last[codes[first]], encoding.group_names[codes[first]]
        raise ValueError(
            f"penalty_factor is {factors[first]:g} for {names[first]!r} and {factors[other]:g} for "
            f"{names[other]!r}, but both are in the group {group!r} of feature_groups, which has "
            "one factor. Set it by the group's name, or move a column out of the group."
        )


def group_norms(codes: Positions, values: Floats, count: int) -> Floats:
    """From ... × columns whose groups are `codes`, the length of each of `count` groups."""
    norms = np.zeros((count, *values.shape[:-1]))
    np.hypot.at(norms, codes, np.moveaxis(values, -1, 0))
    return np.moveaxis(norms, 0, -1)
