"""The scores of a fitted model and of its baseline on any rows of an external cohort."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property

import numpy as np

from nestnet._assess.horizons import horizon_names, score_horizons
from nestnet._assess.scoring import FoldPredictions, Scorer
from nestnet._assess.units import Units
from nestnet._common.types import Floats, Positions
from nestnet._families.metrics import Metric, metric_named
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
        self.survival, self.horizons = survival, horizons
        self.timed, self.units = horizon_names(horizons), Units(data)
        self.metrics, self.rows = [*metrics, *map(metric_named, self.timed)], self.units.rows

    def row_losses(self, metric: Metric) -> Floats:
        """(model, baseline) × the rows with weight."""
        scorer = Scorer(self.data, self.options, [metric], 0)
        return scorer.row_losses(metric, self.rows, self.eta.take(self.rows, -1))

    def can_repeat_rows(self, metric: Metric) -> bool:
        """Copies tie in a partial likelihood. In a small stratum's risk sets, they bias a slope."""
        if not isinstance(response := self.data.response, Survival):
            return True
        if metric.only_reported:
            return response.strata is None or self.strata_within_groups
        return not self.data.family.needs_training_rows(metric.base)

    @cached_property
    def order(self) -> Positions:
        """The order of `rows` that the core would sort them into, which spares it the work."""
        if not isinstance(response := self.data.response, Survival):
            return np.argsort(self.eta[0, -1, self.rows], kind="stable")
        time, event, *others = response.matrix[:, self.rows]
        return np.lexsort([event, -time, *others[1:]])

    def scores(self, metrics: Sequence[Metric], rows: Positions, models: int = 2) -> Floats:
        """models × `metrics`, on `rows`, which may repeat."""
        data, eta = self._taken(rows), self.eta[:models].take(rows, -1)
        every, found = np.arange(len(rows)), {}
        if any(metric.name in self.timed for metric in metrics):
            # Censoring is a trait of the cohort, so its weights come from these very rows.
            timed = score_horizons(self.horizons, data, every, self.survival[:models, rows])
            found = dict(zip(self.timed, timed.T, strict=True))
        if plain := [metric for metric in metrics if metric.name not in found]:
            has_r2 = any(metric.name == "r2" for metric in plain)
            variance = data.variance([every], "observation") if has_r2 else np.nan
            fold = FoldPredictions(every, eta, [data.decision.value] * models)
            bases = Scorer(data, self.options, plain, 0).all_scores(fold).T
            found |= {m.name: m.from_base(b, variance) for m, b in zip(plain, bases, strict=True)}
        return np.array([found[metric.name] for metric in metrics]).T

    def _taken(self, rows: Positions) -> Data:
        data = self.data.to_score(rows)
        if isinstance(response := data.response, Survival) and self.strata_within_groups:
            # A matched set that is drawn twice is two sets, with no pairs between them.
            assert response.stratum_codes is not None
            order = np.argsort(rows, kind="stable")
            copy = np.empty(len(rows), np.intp)
            copy[order] = np.arange(len(rows)) - np.searchsorted(rows[order], rows[order])
            codes = response.stratum_codes * (copy.max() + 1) + copy
            data.response = replace(response, stratum_codes=codes)
        return data

    @cached_property
    def strata_within_groups(self) -> bool:
        response, groups = self.data.response, self.data.groups
        if groups is None or not isinstance(response, Survival) or response.stratum_codes is None:
            return False
        strata = response.stratum_codes
        return len(np.unique(strata + 1j * groups)) == len(np.unique(strata))
