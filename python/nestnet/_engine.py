"""Sends work on training sets to the core, in batches that fit in memory."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from . import _core, _metrics, _path, _resources, _response
from ._data import Data
from ._features import CACHE, Features, Source
from ._options import Options
from ._progress import Progress
from ._traces import DECADE, Key, Leg, TrainingSet
from ._types import Coefficients

SCORES, COEFFICIENTS, DESCRIPTION = range(3)
#: The most tasks in one call, which bounds the memory that the tasks themselves take.
_BATCH = 1024
#: The bytes of X beyond which its copies matter.
_LARGE = 100e6

#: A training set, its requests, how much to return, and whether to score its test sets.
Work = tuple[TrainingSet, list[Any], int, bool]


class Engine:
    """Scores come back for the deviance, if the grid needs it, and then for the model's `scoring`.

    Without `fold_paths`, a model that is tuned on only some rows keeps no path but its own λ.
    """

    def __init__(
        self, data: Data, options: Options, progress: Progress, fold_paths: bool = True
    ) -> None:
        self.data, self.options, self.progress = data, options, progress
        self.fold_paths = fold_paths
        base = options.scoring.base
        # These two are the deviance up to a factor.
        twin = base == "log_loss" or (base == "mse" and data.family == "gaussian")
        metrics = ["deviance"] if options.lambdas is None and not twin else []
        self.source = Source(
            data, options, list(dict.fromkeys([*metrics, base] if base else metrics))
        )

    def request(
        self, key: Key, lambdas: Any, start: Coefficients | None = None, tol: float | None = None
    ) -> Any:
        """The core's request for a path at `lambdas`: values, or a range of legs."""
        screen, ratio = self.options.settings[key[1]]
        return key[0], ratio, screen, lambdas, start, tol or self.options.tol

    def run(self, work: Sequence[Work]) -> Iterator[list[Any]]:
        """The core's fits for each piece of work, in order. The rest is noted on its set."""
        self.progress.expect(sum([len(piece[1]) for piece in work]))
        batch: list[tuple[Work, Features]] = []
        held: dict[int, int] = {}
        for at, piece in enumerate(work, start=1):
            own, features, crowded = piece[0], self.source.fixed, False
            if features is None:
                features = self.source.features(own.splits, own.left_out, list(own.tests))
                held[id(features)] = features.size
                crowded = sum(held.values()) > CACHE and len(batch) + 1 >= self.options.threads
                self.progress.watch(0)
            batch.append((piece, features))
            if at == len(work) or len(batch) == _BATCH or crowded:
                yield from self._run_batch(batch)
                batch, held = [], {}

    def _run_batch(self, batch: list[tuple[Work, Features]]) -> Iterator[list[Any]]:
        custom, tasks = self.options.scoring.loss is not None, []
        for (own, requests, detail, scored), features in batch:
            tests = list(own.tests) if scored else []
            detail = max(detail, COEFFICIENTS) if custom and tests else detail
            tasks.append(
                (features.problem(self.data, own.splits), own.left_out, tests, requests, detail)
            )
        try:
            reports = _core.run(
                tasks, self.options.threads, self._lanes(tasks), self.progress.watch
            )
        except _core.ColumnRangeError as error:
            # The error does not say whose column it is, so sets with other columns go one by one.
            encoding = batch[0][1].encoding
            if any(features.encoding is not encoding for _, features in batch):
                for piece in batch:
                    list(self._run_batch([piece]))
            raise ValueError(
                f"Column {encoding.feature_names()[error.args[0]]!r} of X has values too large or "
                "too small to square (beyond 1e±140). Rescale it."
            ) from None
        self.progress.advance(sum([len(task[3]) for task in tasks]))
        for ((own, requests, _, scored), features), report in zip(batch, reports, strict=True):
            fits, weights, class_weights, description, _ = report
            if scored:
                own.weights = weights
            if description is not None:
                own.features, own.description = features, description
            if custom and scored and own.tests:
                for (target, *_), (_, legs, *_) in zip(requests, fits, strict=True):
                    legs[:] = [
                        self._add_custom(Leg(*leg), own, features, target, class_weights)
                        for leg in legs
                    ]
            yield fits

    def _lanes(self, tasks: list[Any]) -> int:
        options = self.options
        problem, left_out, *_ = min(tasks, key=lambda task: len(task[1]))
        shared, running, per_lambda = problem.footprint(left_out, min(options.l1_ratios))
        lambdas = tasks[0][3][0][3]
        length = 4 * DECADE if isinstance(lambdas, tuple) else len(lambdas)
        length *= 2 if options.blends else 1
        returned = sum([len(task[3]) for task in tasks if task[4] > SCORES]) * length * per_lambda
        kept = shared * len({id(task[0]) for task in tasks}) + returned
        cause = f"one training set of up to {self.data.rows:,} rows"
        if self.data.table is not None:
            cause += f" and {self.data.table.width:,} columns"
        threads, fixed = options.threads, self.source.fixed
        if fixed is not None and self._threads_share_a_fit(fixed):
            threads = -(-threads // 2)
        return _resources.lanes(threads, kept, running + length * per_lambda, cause)

    def _threads_share_a_fit(self, features: Features) -> bool:
        """A fit copies many dense rows and splits them among threads, so fewer run at once."""
        data, table = self.data, self.data.table
        tall = (
            table is not None
            and isinstance(table.numeric, np.ndarray)
            and data.rows > 50 * table.width
        )
        return tall and features.size > _LARGE and data.family not in ("gaussian", "cox")

    def _add_custom(
        self,
        leg: Leg,
        own: TrainingSet,
        features: Features,
        target: int,
        class_weights: list[float],
    ) -> Leg:
        """The leg with the scores of the user's loss after the core's own."""
        data, loss = self.data, self.options.scoring.loss
        shares, scores = self.options.blends or (None,), []
        assert loss is not None
        models = _path.join([_path.blend(leg.models, share) for share in shares])
        for cells in own.tests:
            rows = np.flatnonzero(own.splits.mask(cells))
            (etas,) = _core.predict(
                [(features.matrix, features.positions(rows), models)], self.options.threads
            )
            etas += 0.0 if data.offset is None else data.offset[:, rows]
            y, weights = data.observed(rows, target), data.weight_of(rows)
            if class_weights:
                weights = weights * np.take(class_weights, data.y[0, rows].astype(np.intp))
            means = (_response.mean(data.family, eta) for eta in etas)
            scores.append(_metrics.mean_losses(loss, y, means, weights))
        both = np.concatenate(
            [leg.scores, np.reshape(scores, (len(own.tests), len(shares), -1))], 1
        )
        return leg._replace(scores=both, models=leg.models if own.keep else None)
