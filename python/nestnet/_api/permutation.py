"""A test of whether a whole procedure predicts better than it would by chance."""

from dataclasses import replace
from typing import Any, Literal

import numpy as np

from nestnet._assess.call import read_calls, refuses_scoring, rereadable
from nestnet._common.arguments import choice, count
from nestnet._common.stored import read_only
from nestnet._common.types import Seed
from nestnet._diagnostics.diagnostic import warn_of
from nestnet._estimators.base import PenalisedCV
from nestnet._inputs.data import Data, PerRow
from nestnet._many.batches import Series, can_share
from nestnet._many.part import Failed
from nestnet._many.schedule import run_batches
from nestnet._many.shuffles import Shuffle, penalised_columns
from nestnet._results.assessment import Assessment
from nestnet._results.permutation import PermutationTest


@refuses_scoring
def permutation_test(
    model: PenalisedCV,
    X: Any,
    y: Any,
    *,
    permute: Literal["y", "penalised"] = "y",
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
    """Tests whether X predicts y, or what its penalised columns add, by rerunning `nested_cv`.

    With `groups`, whole groups are exchanged if y, or all that is permuted, is constant within
    each. Otherwise rows are exchanged within their group. With `strata`, nothing moves from one
    stratum to another.

    The other parameters are those of `nested_cv`, except that time order is refused. `metrics`,
    `horizons` and `interval` apply to the real data alone.

    Parameters
    ----------
    permute
        "y", or "penalised" to permute the rows of the penalised columns together, while the columns
        whose `penalty_factor` is 0 stay with y.
    n_permutations
        How many to run. The least possible p-value is 1 / (1 + n_permutations).
    random_state
        Seeds the outer folds and the permutations.

    Returns
    -------
    PermutationTest
        The p-value, its null hypothesis and the scores.
    """
    (call,) = read_calls(
        [model], rereadable(cv), metrics, repeats, interval, random_state, horizons
    )
    choice("permute", permute, ("y", "penalised"))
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
    penalised = None if permute == "y" else penalised_columns(data, call.options)
    shuffle = Shuffle(data, blocks, call.seed, penalised, call.options.threads)
    real, _ = call.assess_one(data, plan)
    series = Series(
        replace(call, metrics=call.metrics[:1], interval=None, horizons=()),
        plan if can_share(call) and shuffle.moves_only_y else None,
        data,
        shuffle,
        keep=_score,
    )
    outcomes: dict[int, float | Failed] = {}
    for batch, ended in run_batches(series, [np.arange(total)], n_jobs, "run"):
        outcomes.update(zip(batch.tolist(), ended, strict=True))
    failed = {k: each.message for k, each in outcomes.items() if isinstance(each, Failed)}
    if len(failed) == total:
        raise ValueError(f"Every permutation failed. {failed[0]}")
    warn_of(real.diagnostics)
    scores = np.array([np.nan if k in failed else outcomes[k] for k in range(total)])
    return read_only(
        PermutationTest(real, scores, shuffle.permuted, permute, shuffle.null_hypothesis)
    )


def _score(_: int, result: Assessment) -> float:
    return result.score
