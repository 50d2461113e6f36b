"""Models along a path of penalties, and the one that was chosen."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from nestnet._bridge import Coefficients, Matrix, predict, resources
from nestnet._bridge.calls import Prediction
from nestnet._bridge.coefficients import intercepts_of
from nestnet._columns import frames, vectors
from nestnet._columns.alignment import check_aligned
from nestnet._common.nonzeros import Nonzeros, whole
from nestnet._common.stored import Stored, changed, freeze
from nestnet._common.types import Codes, Floats, Mask, Positions
from nestnet._display.layout import counted
from nestnet._display.penalty_plots import draw_coefficients
from nestnet._families import FAMILIES
from nestnet._families.base import Family
from nestnet._families.hazard import Hazard
from nestnet._families.multi_task import MultiTask
from nestnet._families.regression import Gaussian
from nestnet._inputs.encoding import Encoding
from nestnet._inputs.new_rows import read_used

if TYPE_CHECKING:
    from matplotlib.axes import Axes


@dataclass(frozen=True, eq=False, repr=False)
class Path(Stored):
    """A model for each λ, in descending order.

    `PenalisedCV.path` returns one, and a fitted estimator has one as `path_`. It has a length, and
    a slice such as `path[3:4]` is a path too.

    Attributes
    ----------
    lambdas
        Each λ.
    coef, intercept
        In the data's units: (λ, columns) and (λ,); with more than two classes or several responses,
        (λ, classes, columns) and (λ, classes). `coef` is made dense each time it is read.
    violation
        By λ, the worst violation of the optimality conditions, relative to the penalty. The
        accuracy asked for was met where it is at most `tol`.
    family, uses_offset, encoding
        The family's name, whether `predict` needs an offset, and the `Encoding`.
    columns, center, fill, levels, values
        The stored form: the columns that some model uses, their centres and fills, each model's
        value at the centres, and its coefficients on them. A large path that is mostly zeros holds
        only the rest, and makes `values` each time it is read.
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
    _values: Floats | Nonzeros
    #: For wide ridge, the few coefficient vectors that every model is a combination of.
    _basis: Floats | None
    #: The classes or responses, if there are several, by which an offset's columns are checked.
    #: They are not pickled: an estimator gives them back to its path.
    _outputs: NDArray[Any] | None = None

    def __getstate__(self) -> dict[str, Any]:
        state = super().__getstate__() | {"_values": whole(self._values)}
        return {name: value for name, value in state.items() if name != "_outputs"}

    def _restore(self, state: dict[str, Any]) -> None:
        super()._restore(state | {"_outputs": None})

    @property
    def values(self) -> Floats:
        return whole(self._values) if self._basis is None else core_form(self).expanded().values

    @property
    def coef(self) -> Floats:
        dense = np.zeros((*self.levels.shape, self.encoding.sizes().sum()))
        dense[..., self.columns] = self.values
        return self._by_output(dense)

    @property
    def intercept(self) -> Floats:
        return self._by_output(intercepts_of(core_form(self)))

    def _by_output(self, values: Floats) -> Floats:
        """Drops the second axis, unless there are several outputs for it to count."""
        several = self.levels.shape[1] > 1 or FAMILIES[self.family].has_responses
        return values if several else values[:, -1]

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
        return take_path(self, index)

    def predict(self, X: Any, offset: Any = None) -> Floats:
        """Predictions as (rows, λ): means, log risks, or probabilities of the second class.

        For multinomial models they are probabilities, as (rows, λ, classes).
        """
        frames.check_order("offset", offset, self._outputs)
        eta = predict_linear(self, X, offset, "Path", resources.threads_for(None))
        means = FAMILIES[self.family].mean(eta.transpose(1, 0, 2))
        return self._by_output(means.transpose(2, 0, 1)).swapaxes(1, -1)

    def plot(self, ax: "Axes | None" = None) -> "Axes":
        """Draws the coefficients against λ, naming the leading ones."""
        names = np.array(self.feature_names, dtype=object)[self.columns].tolist()
        kind = "responses_" if FAMILIES[self.family].has_responses else "classes_"
        outputs = [f"{kind}[{k}]" for k in range(self.levels.shape[1])]
        return draw_coefficients(ax, self.lambdas, self.values, names, outputs)

    def __repr__(self) -> str:
        first, last = self.lambdas[[0, -1]]
        span = f"from {first:.4g} to {last:.4g}" if len(self) > 1 else f"at {first:.4g}"
        return f"<Path: {self.family}, {counted(len(self), 'lambda')} {span}>"


class Model(NamedTuple):
    """All that prediction and validation need, and nothing of how it was tuned."""

    #: The encoding, the fills, the link and the coefficients, as a path of one λ.
    path: Path
    classes: NDArray[Any] | None = None
    #: For Cox, the fields of a `Hazard`.
    event_times: Floats | None = None
    log_hazard: Floats | None = None
    follow_up: Floats | None = None
    strata: NDArray[Any] | None = None
    event_strata: Positions | None = None
    #: What an external cohort is compared with: the intercepts of the model with no predictors, as
    #: (outputs,), unless `holds_mean`; and for Cox, its log hazard and the thirds of the log risk.
    null_intercepts: Floats | None = None
    null_log_hazard: Floats | None = None
    risk_cuts: Floats | None = None
    #: For classes, the position of `pos_label` if it was given. Of two, that class (or the second)
    #: is predicted where its probability is above `threshold`.
    positive: int | None = None
    threshold: float = 0.5
    #: The names of several responses.
    responses: NDArray[Any] | None = None

    @property
    def labels(self) -> NDArray[Any] | None:
        """The classes, or the names of several responses."""
        return self.responses if self.classes is None else self.classes

    @property
    def family(self) -> Family:
        return FAMILIES[self.path.family]

    def baseline(self, fit_intercept: bool) -> Floats | None:
        """The intercepts of the model with no predictors. Only an early model file lacks them."""
        known = holds_mean(self.family, self.path.uses_offset, fit_intercept)
        return self.path.levels[0] if known else self.null_intercepts

    @property
    def hazard(self) -> Hazard:
        return Hazard(*(getattr(self, name) for name in Hazard._fields))


def holds_mean(family: Family, uses_offset: bool, fit_intercept: bool) -> bool:
    """Whether a model's value at its centres is the mean of y, and so the baseline's intercept."""
    return isinstance(family, Gaussian | MultiTask) and fit_intercept and not uses_offset


class NewRows(NamedTuple):
    matrix: Matrix
    rows: int
    offsets: Floats | None
    #: Which encoded columns the matrix has, if it lacks some that no model uses.
    kept: Mask | None

    def job(self, path: Path) -> Prediction:
        models = core_form(path)
        if self.kept is not None:
            stays = self.kept[path.columns]
            columns = (np.cumsum(self.kept) - 1)[path.columns[stays]].astype(np.uint32)
            center, fill, values = path.center[stays], path.fill[stays], path.values
            models = Coefficients(
                columns, center, fill, path.levels, values.compress(stays, -1), None
            )
        return Prediction(self.matrix, np.arange(self.rows, dtype=np.uint32), models)


def read_rows(
    path: Path, X: Any, offset: Any, owner: str, threads: int, used: Callable[[], Any]
) -> NewRows:
    """Checks X, but for named columns that are not `used`. Errors name the `owner`."""
    if path.uses_offset and offset is None:
        raise ValueError(f"{owner} was fitted with an offset. Pass offset= for these rows too.")
    if offset is not None and not path.uses_offset:
        raise ValueError(f"{owner} was fitted without an offset. Leave it out, or fit with one.")
    check_aligned(X=X, offset=offset)
    matrix, rows, kept = read_used(path.encoding, X, used, owner, threads)
    return NewRows(matrix, rows, vectors.offsets(offset, rows, path.levels.shape[1]), kept)


def predict_linear(path: Path, X: Any, offset: Any, owner: str, threads: int) -> Floats:
    """For new rows, with their offsets: λ × outputs × rows."""
    new = read_rows(path, X, offset, owner, threads, lambda: used_columns(path))
    # The linear predictors, and two arrays on the way to their means.
    resources.require(
        24 * new.rows * path.levels.size, f"{new.rows:,} rows at {counted(len(path), 'lambda')}"
    )
    (eta,) = predict([new.job(path)], threads)
    return eta if new.offsets is None else eta + new.offsets


def take_path(path: Path, index: slice | Mask) -> Path:
    """Some of the models. They are copied, so that they do not keep the whole path alive."""
    by_model = ("lambdas", "violation", "levels", "_values")
    parts = {name: getattr(path, name)[index].copy() for name in by_model}
    freeze(parts.values())
    return changed(path, **parts)


def core_form(path: Path) -> Coefficients:
    return Coefficients(
        path.columns, path.center, path.fill, path.levels, whole(path._values), path._basis
    )


def used_columns(path: Path) -> Codes:
    """The positions of the columns that have a nonzero coefficient in some model."""
    used = whole(path._values).any(axis=(0, 1))
    return path.columns[used if path._basis is None else path._basis[used].any(axis=0)]
