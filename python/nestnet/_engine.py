"""Sends work on training sets to the core, in batches that fit in memory."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from . import _core, _metrics, _path, _resources, _response
from ._core import Coefficients
from ._data import Data
from ._features import CACHE, Features, Source
from ._options import Options
from ._progress import Progress
from ._traces import Key, Leg, Trace, TrainingSet
from ._types import Cells, Floats, Positions

SCORES, COEFFICIENTS, DESCRIPTION = range(3)
#: The most tasks in one call, which bounds the memory that the tasks themselves take.
BATCH = 1024
#: The most predictions that are held at once for a user's loss.
_PREDICTIONS = 1 << 22

#: A training set, its requests, how much to return, and whether to score its test sets.
Work = tuple[TrainingSet, list[Any], int, bool]


class Task(NamedTuple):
    """A job for `_core.run`: paths on the rows outside the cells `left_out`, and what to return."""

    problem: _core.Problem
    left_out: Cells
    tests: Sequence[Cells]
    requests: Sequence[_core.Request]
    coefficients: bool
    description: bool


class Engine:
    """Scores come back for the deviance, if the grid needs it, and then for the model's `scoring`.

    Without `fold_paths`, a model that is tuned on only some rows keeps no path but its own λ.
    """

    def __init__(
        self, data: Data, options: Options, progress: Progress, fold_paths: bool = True
    ) -> None:
        self.data, self.options, self.progress = data, options, progress
        self.fold_paths = fold_paths
        #: The columns of a lone path that had no finite optimum.
        self.separated: tuple[str, ...] = ()
        base = options.scoring.base
        # These two are the deviance up to a factor.
        twin = base == "log_loss" or (base == "mse" and data.family == "gaussian")
        metrics = ["deviance"] if options.lambdas is None and not twin else []
        self.source = Source(
            data, options, list(dict.fromkeys([*metrics, base] if base else metrics))
        )

    def request(
        self,
        key: Key,
        lambdas: Any,
        start: Coefficients | None = None,
        tol: float | None = None,
        warm: _core.WarmStart | None = None,
    ) -> tuple[int, _core.Request]:
        """The target, and the request for a path at `lambdas`: values, or a range of legs."""
        (screen, ratio), legs = self.options.settings[key[1]], isinstance(lambdas, tuple)
        return key[0], _core.Request(
            target=key[0],
            l1_ratio=ratio,
            screen=screen,
            tol=tol or self.options.tol,
            lambdas=None if legs else lambdas,
            legs=lambdas if legs else (0, 1),
            warm=warm,
            start=start,
        )

    def run(self, work: Sequence[Work]) -> Iterator[list[Trace]]:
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
            if at == len(work) or len(batch) == BATCH or crowded:
                yield from self._run_batch(batch)
                batch, held = [], {}

    def _run_batch(self, batch: list[tuple[Work, Features]]) -> Iterator[list[Trace]]:
        custom, tasks = self.options.scoring.loss is not None, []
        for (own, requests, detail, scored), features in batch:
            tests = list(own.tests) if scored else []
            detail = max(detail, COEFFICIENTS) if custom and tests else detail
            problem, asked = features.problem(self.data, own.splits), [r for _, r in requests]
            tasks.append(
                Task(problem, own.left_out, tests, asked, detail > SCORES, detail == DESCRIPTION)
            )
        try:
            reports = _core.run(tasks, self.options.threads, self.lanes, self.progress.watch)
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
        self.progress.advance(sum([len(task.requests) for task in tasks]))
        for ((own, requests, _, scored), features), report in zip(batch, reports, strict=True):
            if scored:
                own.weights = report.test_weights
            if (description := report.description) is not None:
                own.features, own.description = features, description
            traces = []
            for (target, _), fit in zip(requests, report.fits, strict=True):
                legs: list[Any] = fit.legs
                if custom and scored and own.tests:
                    weights = report.class_weights
                    legs = [self._add_custom(leg, own, features, target, weights) for leg in legs]
                names = features.encoding.feature_names() if fit.separated else ()
                traces.append(Trace(fit, legs, [names[j] for j in fit.separated]))
            yield traces

    def lanes(self, demand: _core.Demand) -> int:
        """How many tasks may run at once."""
        cause = f"one training set of up to {self.data.rows:,} rows"
        if self.data.table is not None:
            cause += f" and {self.data.table.width:,} columns"
        if self.options.lambdas is not None:
            cause += f" at {len(self.options.lambdas):,} lambdas"
        threads = -(-self.options.threads // demand.threads_each)
        return _resources.lanes(threads, demand.kept, demand.running, cause)

    def _add_custom(
        self,
        leg: _core.Leg,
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
            y, weights = data.observed(rows, target), data.weight_of(rows)
            if class_weights:
                weights = weights * np.take(class_weights, data.y[0, rows].astype(np.intp))
            means = self._predictions(features, rows, models)
            scores.append(_metrics.mean_losses(loss, y, means, weights))
        both = np.concatenate(
            [leg.scores, np.reshape(scores, (len(own.tests), len(shares), -1))], 1
        )
        kept = leg.models if own.keep else None
        return Leg(leg.first, both, leg.violation, leg.worst, leg.iterations, kept)

    def _predictions(
        self, features: Features, rows: Positions, models: Coefficients
    ) -> Iterator[Floats]:
        """Each model's predictions in turn. Only a few models' are held at a time."""
        data, positions = self.data, features.positions(rows)
        step = max(1, _PREDICTIONS // (len(rows) * models.levels.shape[1]))
        for first in range(0, len(models.levels), step):
            some = _path.take(models, slice(first, first + step))
            (etas,) = _core.predict(
                [_path.Prediction(features.matrix, positions, some)], self.options.threads
            )
            etas += 0.0 if data.offset is None else data.offset[:, rows]
            yield from (_response.mean(data.family, eta) for eta in etas)
