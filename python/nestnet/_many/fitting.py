"""A call that tunes and fits its targets, and does not assess them."""

from dataclasses import dataclass
from typing import Any

from nestnet._assess.call import Call
from nestnet._assess.margins import Evidence
from nestnet._diagnostics.of_fit import check_fits
from nestnet._display.progress import Progress
from nestnet._engine.dispatch import Engine, Solver
from nestnet._estimators.attributes import learned
from nestnet._folds.plan import Plan, tuning_splits
from nestnet._folds.policy import Policy
from nestnet._inputs.data import Data
from nestnet._tuning.tune import tune


@dataclass(frozen=True)
class Fitting(Call[Any]):
    """Its plan has no outer splits, and its results are the fitted estimators."""

    def plan(self, data: Data) -> Plan:
        return Plan([], [], tuning_splits(data, self.options), None, Policy.of_data(data))

    def assess(
        self,
        data: Data,
        plan: Plan,
        progress: Progress,
        *,
        fold_paths: bool,
        remote: Solver | None = None,
        evidence: list[Evidence] | None = None,
    ) -> list[Any]:
        assert plan.final is not None
        engine, model = Engine(data, self.options, progress, remote), self.model
        (outcomes,) = tune(engine, [plan.final])
        pairs = zip(outcomes, check_fits(engine, outcomes), strict=True)
        return [model._with(vars(model) | learned(self.options, *pair)) for pair in pairs]
