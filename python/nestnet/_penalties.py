"""Turns `penalty_factor` and `bounds` into a value for each encoded column."""

from collections.abc import Iterator, Mapping
from difflib import get_close_matches
from typing import Any

import numpy as np

from ._encoding import Encoding
from ._options import Options
from ._table import Levels, encoded_sizes
from ._types import Floats


def named(options: Options, encoding: Encoding) -> Iterator[tuple[str, str]]:
    """Each (argument, name) by which the user picked out a column or a level."""
    sides = [("bounds", side) for side in options.bounds or ()]
    for argument, value in [("penalty_factor", options.penalty_factor), *sides]:
        if isinstance(value, Mapping):
            yield from ((argument, name) for name in encoding.respelled(value))


def unknown_name(argument: str, name: str, known: list[str], where: str) -> ValueError:
    examples = get_close_matches(name, known, cutoff=0.5) or known[:3]
    return ValueError(
        f"{argument} names {name!r}, which is not a column or a level of {where}. Use names such "
        f"as {', '.join(map(repr, examples))}."
    )


def column_settings(
    options: Options, encoding: Encoding, declared: Levels
) -> tuple[dict[str, Any], tuple[int, ...]]:
    """The core's factors and bounds, and the reference levels, held at 0 by infinite factors."""
    factors = bounds = None
    if options.penalty_factor is not None:
        factors = encoding.spread("penalty_factor", options.penalty_factor, 1.0)
    if options.bounds is not None:
        sides = zip(options.bounds, (-np.inf, np.inf), strict=True)
        bounds = np.column_stack([encoding.spread("bounds", *side) for side in sides])
    references: tuple[int, ...] = ()
    # Only an intercept, or Cox's baseline hazard, can absorb a reference level.
    if encoding.levels and (options.fit_intercept or options.family == "cox"):
        filled = np.ones(len(encoding.indicators())) if factors is None else factors
        if references := tuple(_references(options, encoding, declared, filled, bounds)):
            factors = filled
            factors[list(references)] = np.inf
    return {"penalty_factor": factors, "bounds": bounds}, references


def _references(
    options: Options, encoding: Encoding, declared: Levels, factors: Floats, bounds: Floats | None
) -> Iterator[int]:
    """A level of each category that is unpenalised or has two levels, as an encoded position.

    What the user sets for one level by name must take effect, so the reference is the first level
    that is not named. If all are, they must have been set alike.
    """
    ends = np.cumsum(encoded_sizes(encoding.width, encoding.levels))
    names = {name for _, name in named(options, encoding)}
    features = encoding.feature_names() if names else None
    penalised = options.lambdas is None or options.lambdas.any()
    held = np.isinf(factors) if bounds is None else np.isinf(factors) | ~bounds.any(axis=1)
    for j, levels in encoding.levels.items():
        span = slice(ends[j] - len(levels), ends[j])
        # A level that the user holds at 0 is a reference already.
        if held[span].any() or (len(levels) != 2 and penalised and factors[span].any()):
            continue
        places = dict(zip(levels, range(span.start, span.stop), strict=True))
        order = [places[level] for level in (*declared.get(j, ()), *levels) if level in places]
        free = [at for at in order if features is None or features[at] not in names]
        if free:
            yield free[0]
        elif all(
            (part[span] == part[span.start]).all() for part in (factors, bounds) if part is not None
        ):
            yield order[0]
