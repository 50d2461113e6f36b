"""Models along a path of penalties."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from . import _core, _resources, _response, _vectors
from ._core import Coefficients
from ._encoding import Encoding
from ._layout import counted
from ._types import Codes, Floats

if TYPE_CHECKING:
    from matplotlib.axes import Axes


@dataclass(frozen=True, eq=False, repr=False)
class Path:
    """A model for each λ, in descending order. Only the columns that some model uses are stored.

    Attributes
    ----------
    lambdas : (λ,) array.
    coef : (λ, columns) array in the data's units, or (λ, classes, columns) for multinomial models.
    intercept : (λ,) array, or (λ, classes).
    violation : (λ,) array: the worst violation of the optimality conditions, relative to the
        penalty. The accuracy asked for was met where it is at most `tol`.
    """

    lambdas: Floats
    violation: Floats
    family: str
    encoding: Encoding
    uses_offset: bool
    #: The columns in use, their centres and fills, and each model's value at the centres
    #: (λ × outputs) and coefficients (λ × outputs × columns in use, or × rows of `_basis`).
    columns: Codes
    center: Floats
    fill: Floats
    levels: Floats
    _values: Floats
    #: For wide ridge, the few coefficient vectors that every model is a combination of.
    _basis: Floats | None = None

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update({"_values" if k == "values" else k: v for k, v in state.items()})

    @property
    def values(self) -> Floats:
        return self._values if self._basis is None else core_form(self).expanded().values

    @property
    def coef(self) -> Floats:
        width = self.encoding.width + sum(len(known) - 1 for known in self.encoding.levels.values())
        dense = np.zeros((*self.levels.shape, width))
        dense[..., self.columns] = self.values
        return dense if self.family == "multinomial" else dense[:, 0]

    @property
    def intercept(self) -> Floats:
        intercept = intercepts(core_form(self))
        return np.asarray(intercept if self.family == "multinomial" else intercept[:, 0])

    @property
    def feature_names(self) -> Sequence[str]:
        """The names of the columns of `coef`."""
        return self.encoding.feature_names()

    def __len__(self) -> int:
        return len(self.lambdas)

    def __getitem__(self, index: slice) -> "Path":
        if not isinstance(index, slice):
            raise TypeError(
                "A Path takes a slice, such as path[3:4]. For one model's coefficients, use "
                "path.coef[3]."
            )
        if (kept := range(len(self))[index]).step < 0 or not kept:
            raise ValueError("A slice of a Path must keep at least one lambda, and their order.")
        per_lambda = (self.lambdas, self.violation, self.levels, self._values)
        lambdas, violation, levels, values = [part[index].copy() for part in per_lambda]
        about = (self.family, self.encoding, self.uses_offset, self.columns, self.center, self.fill)
        return Path(lambdas, violation, *about, levels, values, self._basis)

    def predict(self, X: Any, offset: Any = None) -> Floats:
        """Predictions as (rows, λ): means, log risks, or probabilities of the second class.

        For multinomial models they are probabilities, as (rows, λ, classes).
        """
        eta = linear_predictors(self, X, offset, "Path", _resources.threads_for(None))
        means = _response.mean(self.family, eta.transpose(1, 0, 2))
        return (means[..., 1] if self.family == "binomial" else means).swapaxes(0, 1)

    def plot(self, ax: "Axes | None" = None) -> "Axes":
        """Draws the coefficients against λ, naming the leading ones."""
        from ._plots import plot_path

        return plot_path(self, ax)

    def __repr__(self) -> str:
        first, last = self.lambdas[[0, -1]]
        span = f"from {first:.4g} to {last:.4g}" if len(self) > 1 else f"at {first:.4g}"
        return f"<Path: {self.family}, {counted(len(self), 'lambda')} {span}>"


class Prediction(NamedTuple):
    """A job for `_core.predict`."""

    matrix: _core.Matrix
    rows: Codes
    models: Coefficients


def core_form(path: Path) -> Coefficients:
    return Coefficients(
        path.columns, path.center, path.fill, path.levels, path._values, path._basis
    )


def intercepts(models: Coefficients) -> Floats:
    """Each model's value where every column is 0: models × outputs."""
    center = models.center if models.basis is None else (models.basis * models.center).sum(axis=-1)
    return np.asarray(models.levels - (models.values * center).sum(axis=-1))


def linear_predictors(path: Path, X: Any, offset: Any, owner: str, threads: int) -> Floats:
    """For new rows, with their offsets: λ × outputs × rows."""
    if path.uses_offset and offset is None:
        raise ValueError(f"{owner} was fitted with an offset. Pass offset= for these rows too.")
    if offset is not None and not path.uses_offset:
        raise ValueError(f"{owner} was fitted without an offset. Leave it out, or fit with one.")
    _vectors.check_aligned(_vectors.pandas_index(X), offset=offset)
    matrix, rows = path.encoding.matrix(X, owner, threads)
    # The linear predictors, and two arrays on the way to their means.
    _resources.require(
        24 * rows * path.levels.size, f"{rows:,} rows at {counted(len(path), 'lambda')}"
    )
    (eta,) = _core.predict(
        [Prediction(matrix, np.arange(rows, dtype=np.uint32), core_form(path))], threads
    )
    return eta if offset is None else eta + _response.offsets(offset, rows, eta.shape[1])


def join(parts: Sequence[Coefficients]) -> Coefficients:
    """The models of all `parts`, which were fitted on one training set."""
    if len(parts) == 1:
        return parts[0]
    columns, first = np.unique(np.concatenate([part.columns for part in parts]), return_index=True)
    center = np.concatenate([part.center for part in parts])[first]
    fill = np.concatenate([part.fill for part in parts])[first]
    levels = np.concatenate([part.levels for part in parts])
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
    return Coefficients(
        models.columns,
        models.center,
        models.fill,
        models.levels,
        identity,
        models.values.reshape(count, -1),
    )


def take(models: Coefficients, index: Any) -> Coefficients:
    levels, values = models.levels[index], models.values[index]
    return Coefficients(models.columns, models.center, models.fill, levels, values, models.basis)


def blend(models: Coefficients | None, share: float | None) -> Coefficients:
    """Mixes models with their unpenalised refits, which follow them. None means there are none."""
    assert models is not None
    return models if share is None else models.relaxed([share])
