"""The core's settings: those of a whole call, and those with a value for each encoded column."""

from collections.abc import Iterator, Mapping
from difflib import get_close_matches
from typing import Any

import numpy as np
from numpy.typing import NDArray

from nestnet._columns.frames import Levels
from nestnet._common.types import Floats
from nestnet._families.classes import Classes, class_codes
from nestnet._inputs.data import Data
from nestnet._inputs.encoding import Encoding
from nestnet._inputs.feature_groups import check_one_factor, named_columns
from nestnet._inputs.options import Options

#: Tests set this to "descent", "abreast", "newton" or "blocks". None takes the quickest.
FORCED_METHOD: str | None = None


def null_settings(options: Options) -> dict[str, Any]:
    """The settings of a model with only an intercept. It has no class weights, as it is scored."""
    return {
        "convention": "glmnet",
        "standardize": options.standardize,
        "intercept": True,
        "impute": options.impute,
        "incomplete": None,
        "screen_by": options.screen_by,
        "penalty_factor": None,
        "groups": None,
        "joint": False,
        "bounds": None,
        "balanced": False,
        "class_weight": None,
        "relax": (),
        "metrics": (),
        "max_iter": options.max_iter,
        "short_legs": options.stops_early,
        "always_decompose": options.always_decompose,
        "limited": False,
        "method": FORCED_METHOD,
    }


def call_settings(data: Data, options: Options) -> dict[str, Any]:
    """The core scores the deviance, if the automatic grid needs it, and then `scoring`."""
    base, weights = options.scoring.base, None
    metrics = [] if base is None else [base]
    has_deviance = base is not None and base in ("deviance", data.family.same_as_deviance)
    if options.candidates.lambdas is None and not has_deviance:
        metrics.insert(0, "deviance")
    if isinstance(options.class_weight, dict) and isinstance(data.response, Classes):
        weights = _class_weights(options.class_weight, data.response.classes)
    return null_settings(options) | {
        "convention": options.convention,
        "intercept": options.fit_intercept,
        "joint": options.joint,
        "balanced": options.class_weight == "balanced",
        "class_weight": weights,
        "limited": options.max_features is not None,
        "relax": [value for value in options.candidates.relax if value is not None],
        "metrics": metrics,
    }


def _class_weights(by_label: dict[Any, float], classes: NDArray[Any]) -> list[float]:
    by_code: dict[int, float] = {}
    codes = class_codes(by_label, classes)
    for code, (label, weight) in zip(codes, by_label.items(), strict=True):
        if code < 0:
            raise ValueError(
                f"class_weight names {label!r}, which is not among the classes {classes.tolist()}."
            )
        if by_code.setdefault(code, weight) != weight:
            raise ValueError(f"class_weight has two weights for the class {label!r}. Keep one.")
    return [by_code.get(code, 1.0) for code in range(len(classes))]


def names_given(options: Options, encoding: Encoding) -> Iterator[tuple[str, str]]:
    """Each (argument, name) by which the user picked out a column or a level."""
    sides = [("bounds", side) for side in options.bounds or ()]
    for argument, value in [("penalty_factor", options.penalty_factor), *sides]:
        if isinstance(value, Mapping):
            yield from ((argument, name) for name in encoding.respelled(value))
    yield from (("feature_groups", name) for name in named_columns(options.feature_groups))


def unknown_name(argument: str, name: str, known: list[str], where: str) -> ValueError:
    examples = get_close_matches(name, known, cutoff=0.5) or known[:3]
    if argument == "feature_groups":
        return ValueError(
            f"feature_groups names {name!r}, which is not a column of {where}. It maps each "
            f"group's name to its columns, such as {', '.join(map(repr, examples))}."
        )
    return ValueError(
        f"{argument} names {name!r}, which is not a column or a level of {where}. Use names such "
        f"as {', '.join(map(repr, examples))}."
    )


def column_settings(
    options: Options, encoding: Encoding, declared: Levels
) -> tuple[dict[str, Any], tuple[int, ...]]:
    """The core's factors, groups and bounds; and the reference levels, held at 0 by infinity."""
    factors = bounds = None
    if options.penalty_factor is not None:
        factors = encoding.penalty_factors(options.penalty_factor)
        check_one_factor(encoding, factors)
    if options.bounds is not None:
        sides = zip(options.bounds, (-np.inf, np.inf), strict=True)
        bounds = np.column_stack([encoding.per_feature("bounds", *side) for side in sides])
    references: tuple[int, ...] = ()
    # Only an intercept, or Cox's baseline hazard, can absorb a reference level.
    if encoding.levels and (options.fit_intercept or options.family.has_hazard):
        filled = encoding.penalty_factors(None) if factors is None else factors
        if references := tuple(_references(options, encoding, declared, filled, bounds)):
            factors = filled
            factors[list(references)] = np.inf
    groups = None if (codes := encoding.groups()) is None else codes.astype(np.uint32)
    return {"penalty_factor": factors, "groups": groups, "bounds": bounds}, references


def _references(
    options: Options, encoding: Encoding, declared: Levels, factors: Floats, bounds: Floats | None
) -> Iterator[int]:
    """A level of each category that is unpenalised or has two levels, as an encoded position.

    What the user sets for one level by name must take effect, so the reference is the first level
    that is not named. If all are, they must have been set alike.
    """
    starts = encoding.starts()
    names = {name for _, name in names_given(options, encoding)}
    features = encoding.feature_names() if names else None
    penalised = (lambdas := options.candidates.lambdas) is None or lambdas.any()
    held = np.isinf(factors) if bounds is None else np.isinf(factors) | ~bounds.any(axis=1)
    lopsided = np.zeros_like(held) if bounds is None else bounds[:, 0] != -bounds[:, 1]
    for j, levels in encoding.levels.items():
        span = slice(starts[j], starts[j + 1])
        # A level that the user holds at 0 is a reference already.
        if held[span].any() or (len(levels) != 2 and penalised and factors[span].any()):
            continue
        places = dict(zip(levels, range(span.start, span.stop), strict=True))
        order = [places[level] for level in (*declared.get(j, ()), *levels) if level in places]
        free = [at for at in order if features is None or features[at] not in names]
        # A one-sided bound on a contrast needs an order, and spelling is none.
        if lopsided[(free or order)[0]] and len(free) != 1 and not declared.get(j):
            continue
        if free:
            yield free[0]
        elif all(
            (part[span] == part[span.start]).all() for part in (factors, bounds) if part is not None
        ):
            yield order[0]
