"""The model file, which `docs/saving.md` defines: strict JSON with a version and a checksum."""

import hashlib
import json
import os
import pathlib
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from nestnet._common.files import write_whole
from nestnet._common.stored import freeze, read_only
from nestnet._common.types import FilePath, Floats, Positions
from nestnet._families import FAMILIES
from nestnet._families.classes import Binomial, Classification, family_of_classes
from nestnet._families.hazard import Hazard
from nestnet._inputs.blocks import column_names
from nestnet._inputs.encoding import Encoding
from nestnet._model.labels import read_labels, write_labels
from nestnet._model.path import Model, Path

_FORMAT, VERSION = "nestnet model", 2
PENALTY_KINDS = ("adaptive", "joint", "group")
#: JSON has no such numbers, so they are written as the text that `float` reads.
_NOT_FINITE = {np.inf: "Infinity", -np.inf: "-Infinity"}


class Saved(NamedTuple):
    """What a file holds: a model, and the estimator and the parameters that give λ its meaning."""

    estimator: str
    parameters: dict[str, Any]
    model: Model
    #: Those of `PENALTY_KINDS` that describe its penalty, which the parameters do not show.
    kinds: list[str]


def write_model(saved: Saved, file: FilePath) -> None:
    document = _document(saved)
    fields = document | {"checksum": _checksum(document)}
    lines = (
        f" {json.dumps(name)}: {json.dumps(value, allow_nan=False)}"
        for name, value in fields.items()
    )
    write_whole(file, ("{\n" + ",\n".join(lines) + "\n}\n").encode("ascii"))


def read_model(file: FilePath) -> Saved:
    content, name = pathlib.Path(file).read_bytes(), repr(os.fspath(file))
    try:
        document = json.loads(content)
    except (ValueError, RecursionError):
        raise ValueError(
            f"{name} is not JSON, so it is cut short, damaged or no model file. Load a file that "
            "model.save wrote, or open a pickle that you trust with joblib.load."
        ) from None
    if not isinstance(document, dict) or document.get("format") != _FORMAT:
        raise ValueError(f"{name} is not a nestnet model. Load a file that model.save wrote.")
    if isinstance(version := document.get("version"), int) and version > VERSION:
        raise ValueError(
            f"{name} is of version {version}, from a newer nestnet. This one reads versions up to "
            f"{VERSION}. Upgrade nestnet to load it."
        )
    if document.pop("checksum", None) != _checksum(document):
        raise damaged(file, "its contents do not match its checksum")
    # Another program may have written the file, checksum and all.
    try:
        kinds = [*document.get("penalty", ())]
        _require(set(kinds) <= set(PENALTY_KINDS), "penalty has an unknown word")
        return Saved(document["estimator"], {**document["parameters"]}, _model(document), kinds)
    except KeyError as error:
        raise damaged(file, f"{error} is missing or unknown") from None
    except (ArithmeticError, AttributeError, TypeError, ValueError) as error:
        raise damaged(file, str(error)) from None


def damaged(file: FilePath, fault: str) -> ValueError:
    return ValueError(
        f"{os.fspath(file)!r} is damaged or was edited: {fault}. Save the model again."
    )


def _checksum(document: dict[str, Any]) -> str:
    canonical = json.dumps(document, sort_keys=True, separators=(",", ":"))
    return hashlib.sha256(canonical.encode("ascii")).hexdigest()


def _document(saved: Saved) -> dict[str, Any]:
    model, path, encoding = saved.model, saved.model.path, saved.model.path.encoding
    return {
        "format": _FORMAT,
        "version": VERSION,
        "estimator": saved.estimator,
        "parameters": saved.parameters,
        **({"penalty": saved.kinds} if saved.kinds else {}),
        "family": path.family,
        "lambda": float(path.lambdas[0]),
        "uses_offset": path.uses_offset,
        "imputes": encoding.imputes,
        "width": encoding.width,
        "names": encoding.names,
        # A list, since the checksum does not cover the order of an object's members.
        **({} if encoding.layout is None else {"blocks": list(encoding.layout.items())}),
        **({} if encoding.alleles is None else {"alleles": encoding.alleles}),
        "levels": {str(j): levels for j, levels in encoding.levels.items()},
        "columns": path.columns.tolist(),
        "center": _listed(path.center),
        "fill": _listed(path.fill),
        "coefficients": [*map(_listed, path.values[0])],
        "intercept_at_center": _listed(path.levels[0]),
        "classes": None if model.classes is None else write_labels(model.classes),
        "positive": model.positive,
        "threshold": model.threshold if path.family == Binomial.name else None,
        **({} if model.responses is None else {"responses": model.responses.tolist()}),
        "event_times": None if model.event_times is None else _listed(model.event_times),
        "log_hazard": None if model.log_hazard is None else _listed(model.log_hazard),
        "follow_up": None if model.follow_up is None else _listed(model.follow_up),
        "strata": None if model.strata is None else write_labels(model.strata, "strata"),
        "event_strata": None if model.event_strata is None else model.event_strata.tolist(),
        **{
            name: _listed(values)
            for name in ("null_intercepts", "null_log_hazard", "risk_cuts")
            if (values := getattr(model, name)) is not None
        },
    }


def _listed(values: Floats) -> list[float | str]:
    return [_NOT_FINITE.get(value, value) for value in values.tolist()]


def _require(holds: object, fault: str) -> None:
    if not holds:
        raise ValueError(fault)


def _model(document: dict[str, Any]) -> Model:
    def floats(name: str, *shape: int, finite: bool = True) -> Floats:
        values = np.array(document[name], np.float64)
        _require(values.shape == shape, f"{name} has shape {values.shape}, not {shape}")
        valid = np.isfinite(values) if finite else ~np.isnan(values)
        _require(valid.all(), f"{name} is not finite")
        return values

    _require(document["version"] in range(1, VERSION + 1), "its version is unknown")
    family, encoding = FAMILIES[document["family"]], _encoding(document)
    classes, outputs = None, 1
    if isinstance(family, Classification):
        classes = read_labels(document["classes"])
        suits = classes.ndim == 1 and len(classes) > 1 and family == family_of_classes(classes)
        _require(suits, f"the number of classes does not suit a {family.name} model")
        outputs = 1 if len(classes) == 2 else len(classes)
    responses = None
    if family.has_responses:
        names = document["responses"]
        named = isinstance(names, list) and names and all(isinstance(name, str) for name in names)
        _require(named, "responses does not name each response")
        responses, outputs = np.array(names, dtype=object), len(names)
    columns, width = document["columns"], int(encoding.sizes().sum())
    _require(all(type(j) is int and 0 <= j < width for j in columns), "columns is out of range")
    _require(columns == sorted(set(columns)), "columns does not ascend")
    path = Path(
        lambdas=floats("lambda")[None],
        violation=np.full(1, np.nan),
        family=family.name,
        encoding=encoding,
        uses_offset=bool(document["uses_offset"]),
        columns=np.array(columns, np.uint32),
        center=floats("center", len(columns)),
        fill=floats("fill", len(columns)),
        levels=floats("intercept_at_center", outputs, finite=False)[None],
        _values=floats("coefficients", outputs, len(columns))[None],
        _basis=None,
    )
    model = Model(read_only(path), classes, responses=responses)
    if "null_intercepts" in document:
        model = model._replace(null_intercepts=floats("null_intercepts", outputs, finite=False))
    if classes is not None and document["version"] > 1:
        model = _with_decision(model, len(classes), document["positive"], document["threshold"])
    if family.has_hazard:
        times = floats("event_times", len(document["event_times"]))
        strata, codes = _strata(document, len(times))
        steps = np.zeros(max(len(times) - 1, 0)) if codes is None else np.diff(codes)
        _require(((np.diff(times) > 0) | (steps > 0)).all(), "event_times does not ascend")
        # Version 1 has no follow-up.
        known = strata is not None or document.get("follow_up") is not None
        follow_up = floats("follow_up", 1 if strata is None else len(strata)) if known else None
        log_hazard = floats("log_hazard", len(times), finite=False)
        model = model._replace(**Hazard(times, log_hazard, follow_up, strata, codes)._asdict())
        if model.null_intercepts is not None:
            cuts = floats("risk_cuts", min(len(document["risk_cuts"]), 2))
            _require((np.diff(cuts) > 0).all(), "risk_cuts does not ascend")
            null = floats("null_log_hazard", len(times), finite=False)
            model = model._replace(null_log_hazard=null, risk_cuts=cuts)
    freeze(model)
    return model


def _with_decision(model: Model, classes: int, positive: Any, threshold: Any) -> Model:
    in_range = type(positive) is int and 0 <= positive < classes
    _require(positive is None or in_range, "positive is no position among the classes")
    if classes > 2:
        _require(threshold is None, "threshold needs two classes")
        return model._replace(positive=positive)
    is_probability = type(threshold) in (int, float) and 0 <= threshold <= 1
    _require(is_probability, "threshold is no probability")
    return model._replace(positive=positive, threshold=float(threshold))


def _strata(document: dict[str, Any], events: int) -> tuple[NDArray[Any] | None, Positions | None]:
    if document.get("strata") is None:
        return None, None
    strata, codes = read_labels(document["strata"]), document["event_strata"]
    _require(strata.ndim == 1 and len(set(strata.tolist())) == len(strata) > 0, "strata repeats")
    in_range = all(type(k) is int and 0 <= k < len(strata) for k in codes)
    _require(in_range and len(codes) == events, "event_strata does not give each event a stratum")
    _require(codes == sorted(codes), "event_strata does not ascend")
    return strata, np.array(codes, np.intp)


def _encoding(document: dict[str, Any]) -> Encoding:
    width, names = document["width"], document["names"]
    levels = {int(j): tuple(known) for j, known in document["levels"].items()}
    _require(type(width) is int and 0 < width < 2**31, "width is no count of columns")
    named = isinstance(names, list) and len(names) == width == len(
        {n for n in names if isinstance(n, str)}
    )
    _require(named or (names is None and not levels), "names does not name each column once")
    for j, known in levels.items():
        _require(0 <= j < width and known, "levels has a column that is out of range or empty")
        _require(all(isinstance(level, str | None) for level in known), "a level is not text")
    layout = None if (pairs := document.get("blocks")) is None else dict(pairs)
    _require(layout is None or column_names(layout) == names, "blocks does not match names")
    if (alleles := document.get("alleles")) is not None:
        paired = isinstance(alleles, list) and all(
            len(pair.split()) == 2 or pair == "" for pair in alleles
        )
        _require(
            paired and named and len(alleles) == width, "alleles does not give each column a pair"
        )
    imputes = bool(document["imputes"])
    return Encoding(width, names, levels, imputes=imputes, layout=layout, alleles=alleles)
