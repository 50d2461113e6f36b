"""Fits or assesses one procedure on many responses, in batches that share the work on X."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from nestnet._assess.call import Call
from nestnet._bridge import resources
from nestnet._common.types import Positions
from nestnet._display.progress import Progress
from nestnet._engine.dispatch import Engine
from nestnet._engine.features import FeatureSource
from nestnet._families.regression import Numbers
from nestnet._folds import supplied
from nestnet._folds.plan import Plan
from nestnet._inputs.data import Data
from nestnet._many.part import Failed

#: The most responses in a batch. More would share little else, and slow the garbage collector.
_MOST = 64
#: The most bytes that a batch is planned to hold.
_BUDGET = 4 << 30
#: The λ that an automatic grid is planned for: four decades, and some growth.
_LONG_GRID = 161
#: The errors that a response's values can cause. Any other is a fault of the program.
FAULTS = (ValueError, ArithmeticError)


@dataclass(frozen=True)
class Series:
    """All that a worker needs to run the call on any of the responses.

    `response(k)` is the data of response k, and `keep(k, result)` is what is sent back of its
    assessment or model. `plan` is None if each needs a run of its own. Otherwise only y differs.
    """

    call: Call[Any]
    plan: Plan | None
    #: That of any one response.
    data: Data
    response: Callable[[int], Data]
    keep: Callable[[int, Any], Any]

    def batch_size(self, workers: int) -> int | None:
        if self.plan is None:
            return None
        return batch_size(self.call, self.plan, self.data, workers)

    def run(self, batch: Positions, progress: Progress, threads: int | None = None) -> list[Any]:
        """What is kept of each response in `batch`, or that it `Failed`."""
        if self.plan is None and len(batch) > 1:
            return [kept for one in batch[:, None] for kept in self.run(one, progress, threads)]
        try:
            results = self._results(batch.tolist(), progress, threads)
            return list(map(self.keep, batch.tolist(), results))
        except (*FAULTS, MemoryError) as error:
            if len(batch) == 1:
                # Lack of memory is no fault of the response, and would stop all the others too.
                if isinstance(error, MemoryError):
                    raise
                return [Failed.of(int(batch[0]), error)]
        # Halving the batch ends at the responses that are at fault.
        first, second = np.split(batch, [len(batch) // 2])
        return self.run(first, progress, threads) + self.run(second, progress, threads)

    def _results(self, batch: list[int], progress: Progress, threads: int | None) -> list[Any]:
        call, data = self.call, self.response(batch[0])
        if len(batch) > 1:
            # Filled in place, so that the responses are not all held twice.
            y = np.empty((len(batch), data.rows))
            for at, k in enumerate(batch):
                y[at] = (self.response(k) if at else data).response.matrix
            data = replace(data, response=Numbers(data.family, y))
        plan = self.plan or call.plan(data)
        engine = Engine(data, call.options.on_threads(threads), progress)
        if not call.nested:
            return call.fit(engine, plan)
        # With a single split, the fold's model is the final one.
        return call.assess(engine, plan, fold_paths=plan.final is None)[0]


def can_share(call: Call[Any]) -> bool:
    """Whether the folds and the steps learned in Python are the same for every y."""
    options = call.options
    fixed = options.preprocess is None and not any(map(supplied.may_read_y, (call.cv, options.cv)))
    return fixed and options.family.batches_targets


def is_thread_safe(call: Call[Any]) -> bool:
    """Whether the call runs none of the user's code, which may not be safe on several threads."""
    options, splitters = call.options, (call.cv, call.options.cv)
    return not (
        options.preprocess is not None
        or options.variants
        or any(map(callable, vars(call.model).values()))
        or any(metric.is_users for metric in call.metrics)
        or any(supplied.may_read_y(cv) and not supplied.is_stock(cv) for cv in splitters)
    )


def batch_size(call: Call[Any], plan: Plan, data: Data, workers: int) -> int:
    """How many responses fit in the budget. Any fault of X itself is raised here."""
    options, candidates = call.options, call.options.candidates
    runs = plan.runs[: sum(map(len, plan.outer))] or plan.runs
    features = FeatureSource(data, options).features(splits := (plan.outer or runs)[0], (), [])
    problem = features.problem(data, splits)
    lambdas = _LONG_GRID if candidates.lambdas is None else len(candidates.lambdas)
    models = lambdas * (len(candidates.relax) + (None not in candidates.relax))
    footprints = [problem.footprint(setting.l1_ratio) for setting in candidates.paths]
    # A response holds its y and predictions, a curve for each run, and each path twice. Only ridge
    # refits a fold's model without that fold's path.
    rows = 8 * data.rows * (3 + 3 * len(plan.outer))
    curves = 32 * models * len(footprints) * len(runs[0]) * (len(runs) + 1)
    paths = sum(2 * each.per_model * min(models, each.most_models) for each in footprints)
    paths *= 1 if candidates.only_ridge else 1 + len(runs)
    budget = min(_BUDGET, resources.free_memory(options.threads) // (2 * workers))
    # A small X has little work to share, so unless batches travel, short ones are quicker.
    useful = max(4, features.size >> 14) if workers == 1 else _MOST
    return max(1, min(_MOST, useful, budget // (rows + curves + paths)))
