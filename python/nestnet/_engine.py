"""Sends work on training sets to the core, in batches that fit in memory."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from . import _core, _metrics, _path, _resources, _response
from ._data import Data
from ._features import CACHE, Features, Source
from ._options import Options
from ._progress import Progress
from ._traces import TrainingSet

SCORES, COEFFICIENTS, DESCRIPTION = range(3)
#: The most tasks in one call, which bounds the memory of their descriptions.
_BATCH = 1024

Work = tuple[TrainingSet, list[Any], int]


class Engine:
    """Scores come back for `metrics`: the deviance if the grid needs it, then the model's own."""

    def __init__(self, data: Data, options: Options, progress: Progress) -> None:
        self.data, self.options, self.progress = data, options, progress
        base = options.scoring.base
        # These two are the deviance up to a factor.
        twin = base == "log_loss" or (base == "mse" and data.family == "gaussian")
        metrics = ["deviance"] if options.lambdas is None and not twin else []
        self.source = Source(
            data, options, list(dict.fromkeys([*metrics, *([base] if base else [])]))
        )

    def run(self, work: Sequence[Work]) -> Iterator[tuple[Features, Any]]:
        """The features and the core's report for each piece of work, in order."""
        self.progress.expect(sum(len(requests) for _, requests, _ in work))
        batch: list[tuple[Work, Features]] = []
        held: dict[int, int] = {}
        for at, piece in enumerate(work, start=1):
            features = self.source.features(
                piece[0].splits, piece[0].left_out, list(piece[0].tests)
            )
            batch.append((piece, features))
            if features is not self.source.fixed:
                held[id(features)] = features.size
                self.progress.watch(0)
            crowded = sum(held.values()) > CACHE and len(batch) >= self.options.threads
            if at == len(work) or len(batch) == _BATCH or crowded:
                yield from self._run_batch(batch)
                batch, held = [], {}

    def _run_batch(self, batch: list[tuple[Work, Features]]) -> Iterator[tuple[Features, Any]]:
        custom, tasks = self.options.scoring.loss is not None, []
        for (own, requests, detail), features in batch:
            tests = [] if detail == DESCRIPTION else list(own.tests)
            problem = features.problem(self.data, own.splits)
            tasks.append(
                (problem, own.left_out, tests, requests, max(detail, custom and bool(tests)))
            )
        try:
            reports = _core.run(
                tasks, self.options.threads, self._lanes(tasks), self.progress.watch
            )
        except _core.ColumnRangeError as error:
            names, j = batch[0][1].encoding.feature_names(), error.args[0]
            raise ValueError(
                f"Column {names[j] if self.source.fixed else j!r} of X has values too large or too "
                "small to square (beyond 1e±140). Rescale it."
            ) from None
        self.progress.advance(sum(len(task[3]) for task in tasks))
        for ((own, requests, detail), features), report in zip(batch, reports, strict=True):
            if custom and own.tests and detail != DESCRIPTION:
                for request, (_, legs, *_) in zip(requests, report[0], strict=True):
                    legs[:] = [
                        self._with_custom_scores(own, features, request[0], leg, report[2])
                        for leg in legs
                    ]
            yield features, report

    def _lanes(self, tasks: list[Any]) -> int:
        options, returned = self.options, 0
        largest = min(tasks, key=lambda task: len(task[1]))
        shared, running, per_lambda = largest[0].footprint(largest[1], min(options.l1_ratios))
        length = (161 if options.lambdas is None else len(options.lambdas)) * (
            2 if options.blends else 1
        )
        for *_, requests, detail in tasks:
            returned += len(requests) * (0, length, 4)[detail]
        kept = shared * len({id(task[0]) for task in tasks}) + returned * per_lambda
        cause = f"one training set of up to {self.data.rows:,} rows"
        if self.data.table is not None:
            cause += f" and {self.data.table.width:,} columns"
        return _resources.lanes(options.threads, kept, running + length * per_lambda, cause)

    def _with_custom_scores(
        self,
        own: TrainingSet,
        features: Features,
        target: int,
        leg: Any,
        class_weights: list[float],
    ) -> Any:
        """The leg with the scores of the user's loss after the core's own."""
        data, loss, scores = self.data, self.options.scoring.loss, []
        assert loss is not None
        shares: Sequence[float | None] = self.options.blends or [None]
        models = _path.join([_path.blend(leg[5], share) for share in shares])
        for cells in own.tests:
            rows = np.flatnonzero(own.splits.mask(cells))
            (etas,) = _core.predict(
                [(features.matrix, features.positions(rows), models)], self.options.threads
            )
            etas += 0.0 if data.offset is None else data.offset[:, rows]
            y, weights = data.observed(rows, target), data.weight_of(rows)
            if class_weights:
                weights = weights * np.take(class_weights, data.y[0, rows].astype(np.intp))
            losses = (
                _metrics.custom_losses(loss, y, _response.mean(data.family, eta)) for eta in etas
            )
            scores.append([_metrics.average(values, weights) for values in losses])
        custom = np.reshape(scores, (len(own.tests), len(shares), -1))
        return (
            leg[0],
            np.concatenate([leg[1], custom], axis=1),
            *leg[2:5],
            leg[5] if own.keep else None,
        )
