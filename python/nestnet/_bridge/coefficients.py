"""Cuts and joins the core's lists of linear models."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from nestnet._common.types import Floats
from nestnet._core import Coefficients


def intercepts_of(models: Coefficients) -> Floats:
    """Each model's value where every column is 0: models × outputs."""
    center = models.center if models.basis is None else (models.basis * models.center).sum(axis=-1)
    return np.asarray(models.levels - (models.values * center).sum(axis=-1))


def same_columns(parts: Sequence[Coefficients]) -> bool:
    """Whether all the models are plain and on the same columns, so that joining only stacks."""
    columns = parts[0].columns.tobytes()
    return all(part.basis is None and part.columns.tobytes() == columns for part in parts)


def join_models(parts: Sequence[Coefficients]) -> Coefficients:
    """The models of all `parts`, which were fitted on one training set."""
    if len(parts) == 1:
        return parts[0]
    levels = np.concatenate([part.levels for part in parts])
    if same_columns(parts):
        return with_values(parts[0], levels, np.concatenate([part.values for part in parts]))
    columns, first = np.unique(np.concatenate([part.columns for part in parts]), return_index=True)
    center = np.concatenate([part.center for part in parts])[first]
    fill = np.concatenate([part.fill for part in parts])[first]
    basis, width = None, len(columns)
    places: list[Any] = [
        slice(None) if len(part.columns) == width else np.searchsorted(columns, part.columns)
        for part in parts
    ]
    if any(part.basis is not None for part in parts):
        parts = [_on_basis(part) for part in parts]
        ends = np.cumsum([0, *(part.values.shape[-1] for part in parts)]).tolist()
        basis, width = np.zeros((ends[-1], width)), ends[-1]
        for k, part in enumerate(parts):
            basis[ends[k] : ends[k + 1], places[k]] = part.basis
            places[k] = slice(ends[k], ends[k + 1])
    values, at = np.zeros((*levels.shape, width)), 0
    for part, place in zip(parts, places, strict=True):
        values[at : at + len(part.values), :, place] = part.values
        at += len(part.values)
    return Coefficients(columns, center, fill, levels, values, basis)


def _on_basis(models: Coefficients) -> Coefficients:
    """Plain models are their own basis."""
    if models.basis is not None:
        return models
    count = models.levels.size
    identity = np.eye(count).reshape(*models.levels.shape, count)
    basis = models.values.reshape(count, -1)
    return Coefficients(models.columns, models.center, models.fill, models.levels, identity, basis)


def with_values(models: Coefficients, levels: Floats, values: Floats) -> Coefficients:
    return Coefficients(models.columns, models.center, models.fill, levels, values, models.basis)


def take_models(models: Coefficients, index: Any) -> Coefficients:
    return with_values(models, models.levels[index], models.values[index])


def relaxed(models: Coefficients | None, relax: float | None) -> Coefficients:
    """Mixes models with their unpenalised refits, which follow them if `relax` is in use."""
    assert models is not None, "the task did not ask for coefficients"
    return models if relax is None else models.relaxed([relax])
