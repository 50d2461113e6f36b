"""A test of whether a whole procedure predicts better than it would by chance."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from operator import attrgetter
from typing import Any

import numpy as np

from . import _diagnostics, _folds, _tables
from ._arguments import count, seed
from ._assessment import Assessment
from ._base import PenalisedCV
from ._batches import Failure, Job, can_share, run_batches
from ._data import Data
from ._engine import Engine
from ._layout import counted
from ._nested import assess, read_metrics, read_options
from ._progress import Progress
from ._types import Floats, Positions


@dataclass(frozen=True, eq=False, repr=False)
class PermutationTest:
    """The nested score on the real y, against those on permuted y.

    Attributes
    ----------
    score, p_value : the real score, and (1 + null scores as good or better) / (1 + permutations).
    null_scores : (permutations,) array. One that could not be computed is NaN, and counts as good.
    permuted : what was exchanged: "rows", "whole groups" or "rows within groups".
    assessment : the `Assessment` on the real y.
    """

    assessment: Assessment
    null_scores: Floats
    permuted: str

    @property
    def score(self) -> float:
        return self.assessment.score

    @property
    def p_value(self) -> float:
        lead = (self.score - self.null_scores) * (1 if self.assessment.greater_is_better else -1)
        # Scores that differ only by the order of a sum are tied.
        beaten = int((lead > 1e-12 * abs(self.score)).sum())
        return (1 + len(lead) - beaten) / (1 + len(lead))

    def to_frame(self) -> Any:
        """A row for each permutation, with its score."""
        numbers = np.arange(len(self.null_scores))
        return _tables.frame({"permutation": numbers, self.assessment.scoring: self.null_scores})

    def __repr__(self) -> str:
        total, scored = len(self.null_scores), self.null_scores[~np.isnan(self.null_scores)]
        lines = [
            f"Permutation test: p = {self.p_value:.3g}, from {counted(total, 'permutation')} of "
            f"{self.permuted}, each tuned and assessed afresh.",
            f"Nested {self.assessment.scoring} on the real y: {self.score:.4g}.",
        ]
        if len(scored):
            low, middle, high = np.quantile(scored, [0.025, 0.5, 0.975], method="nearest")
            lines.append(f"On permuted y: median {middle:.4g}, 95% from {low:.4g} to {high:.4g}.")
        if len(scored) < total:
            lines.append(f"{total - len(scored):,} could not be scored, and count as good.")
        if self.p_value == 1 / (1 + total):
            lines.append("None did as well, so more permutations could give a smaller p.")
        return "\n".join(lines)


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
    metrics: Any = None,
    repeats: int = 1,
    interval: float | None = None,
    random_state: Any = 0,
) -> PermutationTest:
    """Tests whether X predicts y at all, by rerunning `nested_cv` on permutations of y.

    With `groups`, whole groups exchange their y if it is constant within each, and otherwise rows
    do so within their group. A row's offset and weight go with its y. Rows of weight 0 stay put.
    Without `groups`, the parts that labels or pairs in `cv` hold out serve as groups.

    Parameters
    ----------
    n_permutations : how many to run. The least possible p-value is 1 / (1 + n_permutations).
    n_jobs : the joblib workers, as in `nested_cv_many`.
    random_state : the seed of the outer folds and of the permutations.

    The other parameters are those of `nested_cv`, except that time order is refused. `metrics`
    and `interval` apply to the real y alone.
    """
    options, total = read_options(model), count("n_permutations", n_permutations)
    model = model._unfitted()
    cv, folds_seed = list(cv) if isinstance(cv, Iterator) else cv, seed(random_state)
    data = Data.read(options, X, y, sample_weight, groups, time, offset)
    plan = None if time is not None else _folds.plan(data, options, cv, repeats, folds_seed)
    if plan is None or plan.policy.time is not None:
        raise ValueError(
            "Rows in time are not exchangeable, so permuting them would give too small a p-value, "
            "and time or cv puts these in order. Use nested_cv, and compare its score with its "
            "baseline."
        )
    blocks = plan.policy.parts if data.groups is None and plan.names_parts else data.groups
    shuffle, listed = _Shuffle(data, blocks, folds_seed), read_metrics(metrics, options)
    with Progress(options.progress) as progress:
        (real,) = assess(model, Engine(data, options, progress), plan, listed, interval, folds_seed)
    shared = plan if can_share(options, cv) and not shuffle.carried else None
    job = Job(
        *(model, options, cv, repeats, folds_seed, listed[:1], None, shared),
        response=shuffle,
        keep=attrgetter("score"),
    )
    outcomes = [own for batch in run_batches(job, data, total, n_jobs) for own in batch]
    if all(isinstance(own, Failure) for own in outcomes):
        raise ValueError(f"Every permutation failed. {outcomes[0].message}")
    _diagnostics.warn(real.diagnostics)
    scores = np.array([np.nan if isinstance(own, Failure) else own for own in outcomes])
    return PermutationTest(real, scores, shuffle.permuted)


class _Shuffle:
    """Gives the data of permutation k, which depends on the seed and on k alone.

    `carried` names the fields of the data that move with y.
    """

    def __init__(self, data: Data, groups: Positions | None, seed: int) -> None:
        self._data, self._seed, self._grouped = data, seed, groups is not None
        self._rows = np.flatnonzero(data.weight_of(np.arange(data.rows)))
        groups = np.zeros(data.rows, np.intp) if groups is None else groups
        _, first, self._groups = np.unique(
            groups[self._rows], return_index=True, return_inverse=True
        )
        self._firsts = self._rows[first]
        self._whole = self._grouped and self._constant(data.y, self._firsts[self._groups])
        within = "rows within groups" if self._grouped else "rows"
        self.permuted = "whole groups" if self._whole else within
        self.carried = [
            name
            for name in ("weights", "offset")
            if (values := getattr(data, name)) is not None
            and not self._constant(values, self._rows[:1])
        ]
        for name in self.carried[:] if self._whole else ():
            if not self._constant(getattr(data, name), self._firsts[self._groups]):
                if name == "offset":
                    raise ValueError(
                        "y is constant within groups but offset is not, so groups cannot exchange "
                        "them. Give each group one offset, or leave it out."
                    )
                # Like its size, a group's uneven weights stay with it.
                self.carried.remove(name)

    def _constant(self, values: Floats, leaders: Positions) -> bool:
        return bool((values[..., self._rows] == values[..., leaders]).all())

    def __call__(self, k: int) -> Data:
        # The spawn key keeps these streams apart from those of the folds.
        rng = np.random.default_rng(np.random.SeedSequence(self._seed, spawn_key=(k,)))
        source = np.arange(self._data.rows)
        if self._whole:
            source[self._rows] = rng.permutation(self._firsts)[self._groups]
        elif not self._grouped:
            source[self._rows] = rng.permutation(self._rows)
        else:
            shuffled = np.lexsort((rng.random(len(self._rows)), self._groups))
            source[self._rows[np.argsort(self._groups, kind="stable")]] = self._rows[shuffled]
        moved = {name: getattr(self._data, name).take(source, -1) for name in ("y", *self.carried)}
        return replace(self._data, **moved)
