"""A test of whether a whole procedure predicts better than it would by chance."""

from dataclasses import replace
from operator import attrgetter
from typing import Any

import numpy as np

from nestnet._api.batches import Failure, Series, can_share, run_batches
from nestnet._api.call import read_calls, rereadable
from nestnet._common.arguments import count
from nestnet._common.stored import read_only
from nestnet._common.types import Floats, Positions, Seed
from nestnet._diagnostics.diagnostic import warn_of
from nestnet._estimators.base import PenalisedCV
from nestnet._families.survival import Survival
from nestnet._inputs.data import Data, PerRow
from nestnet._results.permutation import PermutationTest


def permutation_test(
    model: PenalisedCV,
    X: Any,
    y: Any,
    *,
    n_permutations: int = 999,
    n_jobs: int | None = None,
    cv: Any = 10,
    groups: Any = None,
    time: Any = None,
    sample_weight: Any = None,
    offset: Any = None,
    strata: Any = None,
    metrics: Any = None,
    horizons: Any = None,
    repeats: int = 1,
    interval: float | None = None,
    random_state: Seed = 0,
) -> PermutationTest:
    """Tests whether X predicts y at all, by rerunning `nested_cv` on permutations of y.

    With `groups`, whole groups exchange their y if it is constant within each, and otherwise rows
    do so within their group. A row's offset and weight go with its y. Rows of weight 0 stay put.
    Without `groups`, the parts that labels or pairs in `cv` hold out serve as groups. With
    `strata`, nothing moves from one stratum to another.

    Parameters
    ----------
    n_permutations : how many to run. The least possible p-value is 1 / (1 + n_permutations).
    n_jobs : the joblib workers, as in `nested_cv_many`.
    random_state : the seed of the outer folds and of the permutations.

    The other parameters are those of `nested_cv`, except that time order is refused. `metrics`,
    `horizons` and `interval` apply to the real y alone.
    """
    (call,) = read_calls(
        [model], rereadable(cv), metrics, repeats, interval, random_state, horizons
    )
    total = count("n_permutations", n_permutations)
    data = Data.read(call.options, X, y, PerRow(sample_weight, groups, time, offset, strata))
    plan = None if time is not None else call.plan(data)
    if plan is None or plan.policy.time is not None:
        raise ValueError(
            "Rows in time are not exchangeable, so permuting them would give too small a p-value, "
            "and time or cv puts these in order. Use nested_cv, and compare its score with its "
            "baseline."
        )
    blocks = plan.policy.parts if data.groups is None and plan.names_parts else data.groups
    shuffle, real = _Shuffle(data, blocks, call.seed), call.assess_one(data, plan)
    series = Series(
        replace(call, metrics=call.metrics[:1], interval=None, horizons=()),
        plan if can_share(call) and not shuffle.carried else None,
        shuffle,
        keep=attrgetter("score"),
    )
    outcomes = [outcome for batch in run_batches(series, data, total, n_jobs) for outcome in batch]
    if all(isinstance(outcome, Failure) for outcome in outcomes):
        raise ValueError(f"Every permutation failed. {outcomes[0].message}")
    warn_of(real.diagnostics)
    scores = np.array([np.nan if isinstance(outcome, Failure) else outcome for outcome in outcomes])
    return read_only(PermutationTest(real, scores, shuffle.permuted))


class _Shuffle:
    """Gives the data of permutation k, which depends on the seed and on k alone.

    `carried` names the fields of the data that move with y.
    """

    def __init__(self, data: Data, groups: Positions | None, seed: int) -> None:
        self._data, self._seed, self._grouped = data, seed, groups is not None
        self._rows = data.weighted_rows()
        groups = np.zeros(data.rows, np.intp) if groups is None else groups
        labels = groups[self._rows]
        _, first, self._groups = np.unique(labels, return_index=True, return_inverse=True)
        self._firsts = self._rows[first]
        leaders = self._firsts[self._groups]
        self._whole = self._grouped and self._constant(data.response.matrix, leaders)
        within = "rows within groups" if self._grouped else "rows"
        self.permuted = "whole groups" if self._whole else within
        #: For each row or whole group, the set within which it is exchanged, unless there is one.
        self._sets = self._groups if self._grouped and not self._whole else None
        if isinstance(data.response, Survival):
            self._keep_risk_sets(data.response)
        self.carried = [
            name
            for name in ("weights", "offset")
            if (values := getattr(data, name)) is not None
            and not self._constant(values, self._rows[:1])
        ]
        for name in self.carried[:] if self._whole else ():
            if not self._constant(getattr(data, name), leaders):
                if name == "offset":
                    raise ValueError(
                        "y is constant within groups but offset is not, so groups cannot exchange "
                        "them. Give each group one offset, or leave it out."
                    )
                # Like its size, a group's uneven weights stay with it.
                self.carried.remove(name)

    def _keep_risk_sets(self, response: Survival) -> None:
        """Exchanges only within strata, and never among the intervals of one subject."""
        units, codes = self._firsts if self._whole else self._rows, response.stratum_codes
        if response.start is not None and self._data.groups is not None and self._sets is not None:
            # Groups that are whole strata are matched sets, and not subjects.
            leaders = units if codes is None else np.unique(codes[units], return_index=True)[1]
            if len(leaders) != len(self._firsts):
                raise ValueError(
                    "y has (start, stop] rows, several to a subject in groups. A subject's "
                    "intervals are not exchangeable, so permuting them would give a wrong p-value. "
                    "Use nested_cv, and compare its score with its baseline."
                )
        if codes is not None:
            self.permuted += " within strata" if self._sets is None else " and strata"
            self._sets = codes[units] + (0 if self._sets is None else self._sets * len(codes))

    def _constant(self, values: Floats, leaders: Positions) -> bool:
        return bool((values[..., self._rows] == values[..., leaders]).all())

    def __call__(self, k: int) -> Data:
        # The spawn key keeps these streams apart from those of the folds.
        rng = np.random.default_rng(np.random.SeedSequence(self._seed, spawn_key=(k,)))
        source = np.arange(self._data.rows)
        units = self._firsts if self._whole else self._rows
        if self._sets is None:
            drawn = rng.permutation(units)
        else:
            drawn, shuffled = units.copy(), np.lexsort((rng.random(len(units)), self._sets))
            drawn[np.argsort(self._sets, kind="stable")] = units[shuffled]
        source[self._rows] = drawn[self._groups] if self._whole else drawn
        moved = {name: getattr(self._data, name).take(source, -1) for name in self.carried}
        return replace(self._data, response=self._data.response.take(source), **moved)
