"""The scores of a fitted model and of its baseline on any rows of an external cohort."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property

import numpy as np

from nestnet._assess.held_out import HeldOutScorer
from nestnet._assess.pooled import Predicted, fill_pooled
from nestnet._common.types import Floats, Positions
from nestnet._families.horizon_scores import HORIZON_SCORES, Censoring, is_followed, score_name
from nestnet._families.metrics import Metric, metric_named
from nestnet._families.pooling import response_variance
from nestnet._families.survival import Survival
from nestnet._inputs.data import Data
from nestnet._inputs.options import Options


class Cohort:
    """`eta` is (model, baseline) × outputs × rows, without offsets."""

    def __init__(
        self,
        data: Data,
        options: Options,
        eta: Floats,
        survival: Floats,
        metrics: Sequence[Metric],
        horizons: Sequence[float],
    ) -> None:
        """`survival` is (model, baseline) × rows × horizons."""
        self.data, self.options, self.eta = data, options, eta
        self._survival, self._horizons = survival, horizons
        timed = [score_name(kind, horizon) for horizon in horizons for kind in HORIZON_SCORES]
        self.metrics = [*metrics, *map(metric_named, timed)]
        self.rows = data.weighted_rows()
        self.weights = data.weight_of(self.rows)

    def has_row_losses(self, metric: Metric) -> bool:
        return not (metric.whole_fold or self.data.family.needs_training_rows(metric.base))

    def row_losses(self, metric: Metric) -> Floats:
        """(model, baseline) × the rows with weight."""
        scorer = HeldOutScorer(self.data, [metric], 0)
        return scorer.row_losses(metric, self.rows, self.eta.take(self.rows, -1))

    def scores(self, metrics: Sequence[Metric], rows: Positions, models: int = 2) -> Floats:
        """models × `metrics`, on `rows`, which may repeat."""
        data, eta = self._taken(rows), self.eta[:models].take(rows, -1)
        every, found = np.arange(len(rows)), self._at_horizons(data, rows, models)
        if plain := [metric for metric in metrics if metric.name not in found]:
            variance = np.nan
            if any(metric.name == "r2" for metric in plain):
                y = data.response.observed(every)
                variance = response_variance(y.T, data.weights, [every], "observation").mean()
            bases = HeldOutScorer(data, plain, 0).scores(every, len(rows), eta)
            fold = Predicted(every, eta, [data.decision.value] * models)
            bases = fill_pooled(bases, data, self.options, plain, fold).T
            found |= {m.name: m.from_base(b, variance) for m, b in zip(plain, bases, strict=True)}
        return np.array([found[metric.name] for metric in metrics]).T

    def _taken(self, rows: Positions) -> Data:
        data, response = self.data, self.data.response.take(rows)
        if isinstance(response, Survival) and self._strata_within_groups:
            # A matched set that is drawn twice is two sets, with no pairs between them.
            assert response.stratum_codes is not None
            order = np.argsort(rows, kind="stable")
            copy = np.empty(len(rows), np.intp)
            copy[order] = np.arange(len(rows)) - np.searchsorted(rows[order], rows[order])
            codes = response.stratum_codes * (copy.max() + 1) + copy
            response = replace(response, stratum_codes=codes)
        weights = None if data.weights is None else data.weights[rows]
        offset = None if data.offset is None else data.offset.take(rows, 1)
        return replace(data, rows=len(rows), response=response, weights=weights, offset=offset)

    @cached_property
    def _strata_within_groups(self) -> bool:
        response, groups = self.data.response, self.data.groups
        if groups is None or not isinstance(response, Survival) or response.stratum_codes is None:
            return False
        strata = response.stratum_codes
        return len(np.unique(strata + 1j * groups)) == len(np.unique(strata))

    def _at_horizons(self, data: Data, rows: Positions, models: int) -> dict[str, Floats]:
        """Censoring is a trait of the cohort, so its weights come from these very rows."""
        if not self._horizons:
            return {}
        y, weights = (
            data.response.observed(slice(None))[:, -2:],
            data.weight_of(np.arange(len(rows))),
        )
        found = {}
        for at, horizon in enumerate(self._horizons):
            curves = self._survival[:models, rows, at]
            known = ~np.isnan(curves[0])
            part, mass, curves = y[known], weights[known], curves[:, known]
            censoring = Censoring.of(part, mass) if is_followed(part, horizon) else None
            for kind, score in HORIZON_SCORES.items():
                found[score_name(kind, horizon)] = np.array(
                    [
                        score(censoring, part, mass, s, horizon) if censoring else np.nan
                        for s in curves
                    ]
                )
        return found
