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
from ._types import Coefficients, Floats, Positions

SCORES, COEFFICIENTS, DESCRIPTION = range(3)
#: The most tasks in one call, which bounds the memory that the tasks themselves take.
_BATCH = 1024
#: The bytes that the solver keeps for each λ beside its coefficients.
_PER_SOLUTION = 160
#: The most predictions that are held at once for a user's loss.
_PREDICTIONS = 1 << 22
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
            for *_, separated in fits:
                if separated:
                    names = features.encoding.feature_names()
                    separated[:] = [names[j] for j in separated]  # type: ignore[misc]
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
        shared, running, per_model, most = problem.footprint(left_out, min(options.l1_ratios))
        whole = most if not any(options.l1_ratios) else np.inf
        lengths = [
            [
                4 * DECADE if isinstance(request[3], tuple) else len(request[3])
                for request in task[3]
            ]
            for task in (tasks[0], tasks[-1])
        ]
        length, copies = max(map(max, lengths)), 2 if options.blends else 1
        per_path = int(min(length * copies, whole)) * per_model
        # Scores are held by the core, by their training set and by a curve.
        scores = 24 * length * (len(options.blends) + 1) * (2 + len(tasks[0][2]))
        kept = shared * len({id(task[0]) for task in tasks})
        kept += sum([len(task[3]) * (scores + per_path * (task[4] > SCORES)) for task in tasks])
        # A path is held as the solver's points, and again as models.
        running += 3 * per_path + _PER_SOLUTION * length * copies
        cause = f"one training set of up to {self.data.rows:,} rows"
        if self.data.table is not None:
            cause += f" and {self.data.table.width:,} columns"
        cause += f" at {length:,} lambdas"
        threads, fixed = options.threads, self.source.fixed
        if fixed is not None and self._threads_share_a_fit(fixed):
            threads = -(-threads // 2)
        return _resources.lanes(threads, kept, running, cause)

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
        models = _path.join([_path.blend(Coefficients(*leg.models), share) for share in shares])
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
        return leg._replace(scores=both, models=leg.models if own.keep else None)

    def _predictions(
        self, features: Features, rows: Positions, models: Coefficients
    ) -> Iterator[Floats]:
        """Each model's predictions in turn. Only a few models' are held at a time."""
        data, positions = self.data, features.positions(rows)
        step = max(1, _PREDICTIONS // (len(rows) * models.levels.shape[1]))
        for first in range(0, len(models.levels), step):
            some = _path.take(models, slice(first, first + step))
            (etas,) = _core.predict([(features.matrix, positions, some)], self.options.threads)
            etas += 0.0 if data.offset is None else data.offset[:, rows]
            yield from (_response.mean(data.family, eta) for eta in etas)
