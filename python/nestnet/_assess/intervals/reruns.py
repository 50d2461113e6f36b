"""Reruns the whole procedure on shuffled folds, leaving out each fold and each two."""

from collections.abc import Sequence
from itertools import combinations
from typing import NamedTuple

import numpy as np

from nestnet._assess.intervals.influence import FOLDS, Influence, Repeat, Tested, key
from nestnet._assess.intervals.margins import Evidence
from nestnet._assess.scoring import predict_outcomes
from nestnet._assess.units import Units
from nestnet._common.types import Cells, Floats, Positions
from nestnet._engine.dispatch import Engine
from nestnet._families.metrics import Metric
from nestnet._folds.plan import inner_splits, split_rows
from nestnet._folds.policy import Policy
from nestnet._folds.splits import Splits
from nestnet._tuning.tune import tune

#: The jackknife deletes each of `BLOCKS` blocks of units in turn, and each repeat draws new ones.
REPEATS, BLOCKS = 5, 20

#: By `key`, the evidence for the tuned model and for the one that its gain is measured from.
Measured = dict[str, list[Evidence]]


class Draw(NamedTuple):
    """One repeat."""

    folds: Splits
    #: The run that leaves out each fold, and each two.
    runs: dict[Cells, Splits]
    #: Each unit's block.
    blocks: Positions


class Reruns:
    """Making them draws every split. The splits do not depend on the model or on the metrics."""

    def __init__(self, engine: Engine, policy: Policy, units: Units, seed: int) -> None:
        self.engine, self.data, self.units = engine, engine.data, units
        #: For each target, the worst violation of any fit, as a multiple of its limit.
        self.kkt_ratio = np.zeros(self.data.response.targets)
        rng = np.random.default_rng([seed, 0, 1])
        self.draws = [self._draw(policy, rng) for _ in range(REPEATS)]
        self._totals: Floats = np.array(
            [np.bincount(draw.folds.labels, units.weights)[:FOLDS] for draw in self.draws]
        )
        self._size = units.size(units.rows)

    def _draw(self, policy: Policy, rng: np.random.Generator) -> Draw:
        data, options, rows = self.data, self.engine.options, self.units.rows
        folds = split_rows(data, policy, rows, FOLDS, rng).placed(rows, data.rows)
        runs = {
            cells: inner_splits(data, options, policy, folds, cells, options.cv is None)
            for size in (1, 2)
            for cells in combinations(range(FOLDS), size)
        }
        return Draw(folds, runs, rng.permutation(self.units.count) % BLOCKS)

    def of_fixed(self, values: Floats) -> Evidence:
        """The evidence for the mean of a value for each row, which no model affects."""
        units = self.units
        sums = [np.bincount(draw.folds.labels, units.weights * values) for draw in self.draws]
        scores = (np.array(sums)[:, :FOLDS] / self._totals)[:, None].repeat(FOLDS, axis=1)
        influence = np.tile(units.influence(values[units.rows], units.rows), (len(sums), 1))
        return Evidence(scores, influence, self._totals, self._size)

    def measure(
        self, metrics: Sequence[Metric], horizons: Sequence[float], unpenalised: Sequence[bool]
    ) -> list[Measured]:
        """For each target. Its gain is from the baseline, or from the `unpenalised` columns."""
        options, distinct = self.engine.options, [*{key(m): m for m in metrics}.values()]
        found: list[dict[str, list[Repeat]]] = [{} for _ in unpenalised]
        for draw in self.draws:
            blocks = draw.blocks[self.units.codes]
            for target, tested in enumerate(self._predict(draw, unpenalised)):
                influence = Influence(self.data, self.units, blocks, tested)
                parts = influence.of_metrics(options, distinct, target, unpenalised[target])
                parts |= influence.of_horizons(horizons) if horizons else {}
                for name, part in parts.items():
                    found[target].setdefault(name, []).append(part)
        return [{name: self._gather(parts) for name, parts in each.items()} for each in found]

    def _gather(self, repeats: list[Repeat]) -> list[Evidence]:
        scores, influence, signed = zip(*repeats, strict=True)
        pairs = zip(np.stack(scores, axis=1), np.stack(influence, axis=1), strict=True)
        return [Evidence(*pair, self._totals, self._size, any(signed)) for pair in pairs]

    def _predict(self, draw: Draw, unpenalised: Sequence[bool]) -> list[list[Tested]]:
        """For each target, every run on each fold that it left out. Runs without one come first."""
        engine, folds, runs = self.engine, draw.folds, draw.runs
        outcomes = tune(engine, list(runs.values()), fold_paths=False)
        tested: list[list[Tested]] = [[] for _ in unpenalised]
        for cells, tuned in zip(runs, outcomes, strict=True):
            self.kkt_ratio = np.maximum(self.kkt_ratio, [each.kkt_ratio for each in tuned])
            # Every Cox deviance has risk sets of the same size: those of all the rows.
            risk_sets = self.data.family.needs_training_rows("deviance")
            rows = self.units.rows if risk_sets else folds.rows_in(cells)
            (eta,) = predict_outcomes(engine, [(tuned, rows)])
            for fold, other in dict(zip(cells, cells[::-1], strict=True)).items():
                inside = folds.labels[rows] == fold
                at = np.concatenate([np.flatnonzero(inside), np.flatnonzero(~inside & risk_sets)])
                for target, each in enumerate(tuned):
                    pair = eta[target, [0, -1 if unpenalised[target] else 1]].take(at, -1)
                    tested[target].append(Tested(each, other, fold, rows[at], inside.sum(), pair))
        return tested
