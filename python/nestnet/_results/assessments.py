"""The result of `nested_cv_many`."""

import numbers
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from nestnet._common.stored import Stored
from nestnet._display.layout import counted, data_frame
from nestnet._estimators.coefficients import selected_columns
from nestnet._results.assessment import Assessment


@dataclass(frozen=True, eq=False, repr=False)
class Assessments(Stored, Sequence[Any]):
    """An `Assessment` for each target, by position or by name. A target that failed has None.

    Attributes
    ----------
    names : the targets' names: the columns of a frame, the keys of a mapping, or "y0", "y1", ...
    assessments : the list of results, in that order.
    failures : the error of each target that failed, by name.
    integer_names : whether the targets were named by integers. An integer key is then a name. It
        can also be a position only if no name could be taken for one; `assessments[k]` always is.
    """

    names: list[str]
    assessments: list[Assessment | None]
    failures: dict[str, str]
    integer_names: bool

    def __len__(self) -> int:
        return len(self.names)

    def __iter__(self) -> Iterator[Assessment | None]:
        return iter(self.assessments)

    def __reversed__(self) -> Iterator[Assessment | None]:
        return reversed(self.assessments)

    def index(self, value: Any, *span: Any) -> int:
        return self.assessments.index(value, *span)

    def __getitem__(self, key: Any) -> Any:
        if self.integer_names and isinstance(key, numbers.Integral):
            positions = {str(k) for k in range(-len(self), len(self))}
            if str(key) not in positions or not positions.isdisjoint(self.names):
                key = str(key)
        if not isinstance(key, str):
            return self.assessments[key]
        if key not in self.names:
            raise KeyError(f"There is no target {key!r}. Use a name such as {self.names[0]!r}.")
        return self.assessments[self.names.index(key)]

    def to_frame(self) -> Any:
        """A row for each target: its scores, its baseline, its final model and any error."""
        rows = [{} if result is None else _summary(result) for result in self]
        columns = {
            name: [row.get(name, "" if name == "diagnostics" else np.nan) for row in rows]
            for name in max(rows, key=len)
        }
        errors = [self.failures.get(name, "") for name in self.names]
        return data_frame({"target": self.names, **columns, "failure": errors})

    def __repr__(self) -> str:
        done = [result for result in self if result is not None]
        low, middle, high = np.quantile([result.score for result in done], [0, 0.5, 1])
        return (
            f"<Assessments: {counted(len(self), 'target')}, {len(self.failures):,} failed; "
            f"{done[0].scoring} from {low:.4g} to {high:.4g}, median {middle:.4g}>"
        )


def _summary(result: Assessment) -> dict[str, Any]:
    model = result.model
    return {
        **result.scores,
        "baseline": result.baseline[result.scoring],
        **dict(zip(("low", "high"), result.interval or (), strict=False)),
        "lambda": model.lambda_,
        "l1_ratio": model.l1_ratio_,
        "n_selected": len(selected_columns(model)),
        "diagnostics": ", ".join(found.code for found in result.diagnostics),
    }
