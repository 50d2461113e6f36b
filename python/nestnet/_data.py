"""The data of one call, checked and in the core's form."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import scipy.sparse as sp
from numpy.typing import NDArray
from sklearn.utils import _safe_indexing

from . import _core, _frames, _response, _vectors
from ._options import Options
from ._splits import Splits
from ._table import Table, check_orientation, count_rows
from ._types import Floats, Positions


@dataclass
class Data:
    """`y` is targets × rows, or the times and the events. `table` is None under `preprocess`."""

    X: Any
    table: Table | None
    rows: int
    y: Floats
    classes: NDArray[Any] | None
    family: str
    core_family: tuple[str, int, float]
    weights: Floats | None
    offset: Floats | None
    groups: Positions | None
    time: NDArray[Any] | None
    #: The label of each row's group, as the user gave it. Splitters are handed these.
    given_groups: NDArray[Any] | None
    #: Each row's class as the user typed it, if any has stray spaces or another Unicode form.
    typed_labels: NDArray[Any] | None = None

    @classmethod
    def read(
        cls,
        options: Options,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        groups: Any = None,
        time: Any = None,
        offset: Any = None,
    ) -> "Data":
        if y is None:
            raise ValueError(f"{options.name} requires y to be passed, but the target y is None.")
        check_orientation(X, "y", y)
        table = Table.read(X) if options.preprocess is None else None
        rows = count_rows(X) if table is None else table.rows
        others = {"sample_weight": sample_weight, "groups": groups, "time": time, "offset": offset}
        _vectors.check_aligned(_vectors.pandas_index(X), y=y, **others)
        if rows < 2:
            raise ValueError(f"X has {rows} sample, too few rows to fit. Give it at least 2.")
        weights = None if sample_weight is None else _vectors.weights(sample_weight, rows)
        family, classes, typed, outputs = options.family, None, None, 1
        core_name = "gaussian" if family == "gaussian" else "tweedie"
        if family == "cox":
            values, core_name = _response.survival(y, rows), options.ties
            if not values[1].any():
                raise ValueError("y has no event. A Cox model needs rows whose event is 1.")
        elif family == "logistic":
            values, classes = _response.classification(y, rows, weights)
            typed = _response.untidy_labels(y, values[0], classes)
            classes = classes if typed is None else _response.as_typed(classes, typed)
            family, outputs = (
                ("binomial", 1) if len(classes) == 2 else ("multinomial", len(classes))
            )
            core_name = family
        else:
            values = _response.regression(y, rows, family, options.power)
        return cls(
            X=X,
            table=table,
            rows=rows,
            y=values,
            classes=classes,
            family=family,
            core_family=(core_name, outputs, options.power),
            weights=weights,
            offset=None if offset is None else _response.offsets(offset, rows, outputs),
            groups=None if groups is None else _vectors.labels("groups", groups, rows)[1],
            given_groups=None if groups is None else _vectors.as_array(groups).reshape(rows),
            time=None if time is None else _vectors.times(time, rows),
            typed_labels=typed,
        )

    @property
    def targets(self) -> int:
        return 1 if self.family == "cox" else len(self.y)

    @property
    def strata(self) -> Positions | None:
        """What folds are balanced on: the class, or the event."""
        return None if self.family in _response.REGRESSION else self.y[-1].astype(np.intp)

    def outcomes(self, rows: Any = None) -> _core.Outcomes:
        name, outputs, power = self.core_family
        efron, name = name == "efron", "cox" if self.family == "cox" else name
        family = _core.Family(name, classes=outputs, power=power, efron=efron)
        if rows is None:
            return _core.Outcomes(family, self.y, self.weights, self.offset)
        weights = None if self.weights is None else self.weights[rows]
        offset = None if self.offset is None else self.offset.take(rows, 1)
        return _core.Outcomes(family, self.y.take(rows, 1), weights, offset)

    def weight_of(self, rows: Any) -> Floats:
        return np.ones(len(rows)) if self.weights is None else self.weights[rows]

    def tally(self, codes: Any, kinds: int, splits: Splits) -> NDArray[np.intp]:
        """The rows of each kind in each cell, as cells × kinds. Rows of no weight do not count."""
        places = splits.labels.astype(np.intp) * kinds + codes
        places = places if self.weights is None else places[self.weights > 0]
        return np.bincount(places, minlength=splits.cells * kinds).reshape(-1, kinds)

    def observed(self, rows: Any, target: int = 0) -> NDArray[Any]:
        """y as users' functions get it: numbers, labels, or (time, event) columns."""
        values: Floats = self.y.T[rows] if self.family == "cox" else self.y[target, rows]
        return values if self.classes is None else self.classes[values.astype(np.intp)]

    def raw(self, rows: Any) -> Any:
        """Some rows of X, in the form in which it was given."""
        if sp.issparse(self.X) and self.X.format != "csr":
            self.X = self.X.tocsr()
        if _frames.is_frame(self.X) and _vectors.pandas_index(self.X) is None:
            return _frames.take_rows(self.X, rows)
        return _safe_indexing(self.X, rows)
