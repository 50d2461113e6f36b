"""Puts the parts of a many-target run into arrays, as they come."""

import hashlib
from dataclasses import replace
from typing import Any

import numpy as np

from nestnet._bridge import resources
from nestnet._bridge.coefficients import intercepts_of
from nestnet._common.stored import freeze, read_only
from nestnet._common.types import Floats
from nestnet._diagnostics.diagnostic import Diagnostic
from nestnet._estimators.base import PenalisedCV
from nestnet._estimators.parameters import is_learned
from nestnet._inputs.encoding import Encoding
from nestnet._many.models import Models, frozen_csr
from nestnet._many.part import Failed, Part
from nestnet._model.path import Path, core_form
from nestnet._results.assessment import Assessment


class Collector:
    """`encoding` is that of all of X, or None under `preprocess`. `dense` is the form of `coef_`.

    `rows` is 0 unless held-out predictions are kept.
    """

    def __init__(self, count: int, rows: int, encoding: Encoding | None, *, dense: bool) -> None:
        self._encoding, self._example = encoding, list[Path]()
        self._width = 0 if encoding is None else int(encoding.sizes().sum())
        resources.require(
            8 * count * (rows + dense * self._width), f"the results of {count:,} targets"
        )
        self.done = np.zeros(count, bool)
        self.errors: dict[int, str] = {}
        self.diagnostics: list[tuple[Diagnostic, ...]] = [()] * count
        self._lambdas, self._score, self._intercept, self._levels = np.full((4, count), np.nan)
        self._selected = np.zeros(count, np.intp)
        self._chosen: dict[str, list[Any]] = {}
        self._estimators: dict[int, PenalisedCV] = {}
        self._coef = np.zeros((count, self._width)) if dense else None
        self._scaling = np.zeros(count, np.intp)
        #: The distinct centres and fills of dense models, and each sparse model's columns,
        #: coefficients, centres and fills.
        self._scalings: dict[bytes, tuple[int, Floats]] = {}
        self._sparse = [np.empty((4, 0))] * count
        self.scores: dict[str, Floats] = {}
        self.baseline: dict[str, Floats] = {}
        self.interval: Floats | None = None
        self.predictions: Floats | None = np.full((count, rows), np.nan)
        self.assessments: dict[int, Assessment] = {}

    def add(self, part: Part | Failed) -> None:
        if isinstance(part, Failed):
            self.done[part.target], self.errors[part.target] = True, part.message
            return
        at, count = part.targets, len(self.done)
        self.done[at], self._selected[at] = True, part.n_selected
        self._lambdas[at], self._score[at] = part.path.lambdas, part.tuning_score
        for k, found in zip(at.tolist(), part.diagnostics, strict=True):
            self.diagnostics[k] = found
        for name, value in part.chosen.items():
            column = self._chosen.get(name) or self._chosen.setdefault(name, [None] * count)
            for k in at.tolist():
                column[k] = value
        if part.estimator is not None:
            learned = {n: v for n, v in vars(part.estimator).items() if is_learned(n)}
            self._estimators[int(at[0])] = part.estimator._with(learned)
        if part.path.levels.shape[1] > 1:
            self._encoding = None
        if self._encoding is not None:
            self._add_coefficients(part)
        if part.scores:
            self._add_scores(part)

    def _add_coefficients(self, part: Part) -> None:
        at, path, values = part.targets, part.path, part.path.values[:, 0]
        self._example = self._example or [path[:1]]
        self._levels[at] = path.levels[:, 0]
        self._intercept[at] = intercepts_of(core_form(path))[:, 0]
        if self._coef is None:
            for k, row in zip(at.tolist(), values, strict=True):
                self._sparse[k] = np.array([path.columns, row, path.center, path.fill])[:, row != 0]
            return
        whole = len(path.columns) == self._width
        self._coef[at if whole else (at[:, None], path.columns)] = values
        scaling = np.zeros((2, self._width))
        scaling[:, path.columns] = path.center, path.fill
        key = hashlib.sha256(scaling.data).digest()
        self._scaling[at] = self._scalings.setdefault(key, (len(self._scalings), scaling))[0]

    def _add_scores(self, part: Part) -> None:
        at, count = part.targets, len(self.done)
        for kept, found in ((self.scores, part.scores), (self.baseline, part.baseline)):
            for name, values in found.items():
                if name not in kept:
                    kept[name] = np.full(count, np.nan)
                kept[name][at] = values
        if part.interval is not None:
            self.interval = np.full((count, 2), np.nan) if self.interval is None else self.interval
            self.interval[at] = part.interval
        if part.predictions is None:
            self.predictions = None
        elif self.predictions is not None:
            cells = at if part.rows is None else np.ix_(at, part.rows)
            self.predictions[cells] = part.predictions
        if part.assessment is not None:
            self.assessments[int(at[0])] = part.assessment

    def models(self, unfitted: PenalisedCV, names: list[str], integer_names: bool) -> Models:
        example, coef, scaling = None, self._coef, None
        center = fill = np.empty(0)
        if self._encoding is not None:
            example = replace(self._example[0], encoding=self._encoding, _basis=None)
            if coef is None:
                columns, values, center, fill = map(np.copy, np.hstack(self._sparse))
                starts = np.cumsum([0, *(each.shape[1] for each in self._sparse)])
                shape = len(names), self._width
                coef = frozen_csr(values, columns.astype(np.int32), starts, shape)
            else:
                coef[list(self.errors)], scaling = np.nan, self._scaling
                center, fill = np.stack([each for _, each in self._scalings.values()], axis=1)
        freeze([*self.scores.values(), *self.baseline.values()])
        models = Models(
            names=names,
            failures={names[k]: self.errors[k] for k in sorted(self.errors)},
            integer_names=integer_names,
            lambda_=self._lambdas,
            tuning_score=self._score,
            n_selected=self._selected,
            diagnostics=self.diagnostics,
            _unfitted=unfitted,
            _chosen=self._chosen,
            _estimators=self._estimators,
            _example=example,
            _coef=None if example is None else coef,
            _intercept=self._intercept,
            _levels=self._levels,
            _center=center,
            _fill=fill,
            _scaling=scaling,
        )
        return read_only(models)
