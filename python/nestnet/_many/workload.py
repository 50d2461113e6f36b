"""All that is needed to fit or assess any of a call's targets, here or on a worker."""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from copy import copy, deepcopy
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from nestnet._assess.call import Call, read_calls, rereadable
from nestnet._columns import vectors
from nestnet._columns.alignment import check_aligned
from nestnet._common.stored import changed
from nestnet._common.types import Positions
from nestnet._display.progress import Progress
from nestnet._engine.features import FeatureSource
from nestnet._estimators.base import PenalisedCV
from nestnet._families.decision import Decision
from nestnet._families.regression import Gaussian
from nestnet._folds import supplied
from nestnet._folds.plan import Plan
from nestnet._folds.splits import Splits
from nestnet._inputs.data import Data, PerRow
from nestnet._inputs.encoding import Encoding
from nestnet._inputs.table import count_rows
from nestnet._many import ridge_targets, subsets
from nestnet._many.batches import FAULTS, Series, batch_size, can_share, is_thread_safe
from nestnet._many.part import Failed, Part
from nestnet._many.ridge_targets import RidgeTargets
from nestnet._many.targets import Targets, take_rows
from nestnet._results.assessment import Assessment

#: The bytes that whole assessments may take, over all targets. Any others are made again.
KEPT = 128 << 20
#: The most bytes of X or Y that a result copies, so that the user may change them afterwards.
_COPIED = 32 << 20
#: Up to this many ridge targets are assessed whole, which gives the same numbers.
_FEW = 32
#: The most bytes of a target's X at which batches run side by side, each on one thread. Beyond it
#: Python's share of the time is small, and the memory of several runs is not.
_SMALL = 32 << 20


class _Group(NamedTuple):
    """What the targets on the same rows and columns share. None stands for all of those."""

    rows: Positions | None
    columns: Positions | None
    call: Call[Any]
    given: PerRow
    #: It has a y that cannot be at fault.
    data: Data
    plan: Plan | None
    ridge: RidgeTargets | None


@dataclass
class Workload:
    call: Call[Any]
    X: Any
    Y: Any
    targets: Targets
    given: PerRow
    nested: dict[str, Any] | None
    #: All the rows and columns, with a y that cannot be at fault.
    data: Data
    #: That of all of X, or None under `preprocess`.
    encoding: Encoding | None = None
    #: A hash of each row of X, unless `preprocess` reads it, and the bytes of X.
    hashes: Any = None
    size: int = 0
    #: Each target's columns, or None if all have all.
    columns: list[Any] | None = None
    #: The latest group, by its key.
    _groups: dict[Any, _Group] = field(default_factory=dict)

    @classmethod
    def of(
        cls,
        model: PenalisedCV,
        X: Any,
        Y: Any,
        columns: Any,
        given: dict[str, Any],
        nested: dict[str, Any] | None,
    ) -> "Workload":
        """`nested` has the arguments of a nested run. A fault of the call is raised here."""
        if nested is None:
            call = replace(read_calls([model], None, [], 1, None, 0)[0], nested=False)
        else:
            nested = nested | {"cv": rereadable(nested["cv"])}
            (call,) = read_calls([model], **nested)
        targets, call = Targets.read(X, Y), _seeded(call)
        named = {f"Y[{key!r}]": y for key, y in Y.items()} if isinstance(Y, Mapping) else {"Y": Y}
        index = check_aligned(X=X, **named, **given)
        data = _read_data(call, X if columns is None else subsets.by_column(X), PerRow(**given))
        data.index = index
        # These are read with each y, after its missing rows have been taken out.
        for name in ("offset", "strata"):
            if given[name] is not None:
                vectors.check_length(name, vectors.as_array(given[name]), data.rows)
        work = cls(call, data.X, Y, targets, PerRow(**given), nested, data)
        if data.table is not None:
            source = FeatureSource(data, call.options)
            features = source.features(Splits.whole(data.rows), (), [])
            work.encoding, work.hashes, work.size = features.encoding, source.hashes, features.size
        if columns is not None:
            work.columns = subsets.read_columns(columns, targets, work.encoding)
        return work

    def arguments(self) -> dict[str, Any]:
        """Those of `Workload.of`. They are copies, except for an X or a Y that is large."""
        call, cells = self.call, self.data.rows * len(self.targets)
        nested = (self.nested or {}) | {"cv": call.cv, "random_state": call.seed}
        found = deepcopy({"given": self.given._asdict(), "nested": nested})
        return found | {
            "model": call.model,
            "X": deepcopy(self.X) if self.size <= _COPIED else self.X,
            "Y": deepcopy(self.Y) if 8 * cells <= _COPIED else self.Y,
            "columns": self.columns,
        }

    def __getstate__(self) -> dict[str, Any]:
        """A worker reads Y from `targets`, and makes its own groups."""
        return vars(self) | {"Y": None, "_groups": {}}

    @cached_property
    def _gaps(self) -> dict[int, bytes]:
        return self.targets.gaps(self.data.rows)

    @cached_property
    def _unpenalised(self) -> Positions:
        assert self.encoding is not None
        return np.flatnonzero(subsets.unpenalised_columns(self.call.options, self.encoding)[0])

    def _key(self, target: int) -> Any:
        """The rows that a target lacks and the columns that it uses, in a form that is hashable."""
        columns = None if self.columns is None else self.columns[target]
        hashable = columns.tobytes() if isinstance(columns, np.ndarray) else columns
        return self._gaps.get(target), hashable

    @cached_property
    def _sizes(self) -> Counter[Any]:
        """The number of targets with each key."""
        return Counter(map(self._key, range(len(self.targets))))

    def grouped(self, targets: Positions) -> list[Positions]:
        """Those on the same rows and columns."""
        if self.columns is None and not self._gaps:
            return [targets] if len(targets) else []
        groups: dict[Any, list[int]] = {}
        for target in targets.tolist():
            groups.setdefault(self._key(target), []).append(target)
        return [np.array(group) for group in groups.values()]

    @cached_property
    def _is_ridge(self) -> bool:
        return can_share(self.call) and ridge_targets.is_plain_ridge(self.call)

    def _in_blocks(self) -> bool:
        few = self.call.nested and len(self.targets) <= _FEW and self.call.options.tunes
        return self._is_ridge and not few

    def lanes(self) -> int:
        """How many batches may run side by side in this process."""
        size = self.size
        if self.columns is not None and self.encoding is not None:
            size = size * max(map(len, self.columns)) // self.encoding.width
        return self.call.options.threads if size <= _SMALL and is_thread_safe(self.call) else 1

    def batch_size(self, workers: int) -> int | None:
        """How many targets of a group share their work, if any do. It raises a fault of `cv`."""
        plan = self._group_of((None, None), None).plan if can_share(self.call) else None
        if plan is None:
            return None
        if self._in_blocks():
            return ridge_targets.batch_size(self.call, self.data, plan)
        return batch_size(self.call, plan, self.data, workers)

    def _group_of(self, key: Any, target: int | None) -> _Group:
        if (group := self._groups.get(key)) is None:
            alone = key != (None, None) and self._sizes[key] == 1
            group = self._new_group(key[0], None if key[1] is None else target, alone)
            self._groups = {key: group}
        return group

    def _new_group(self, gaps: bytes | None, target: int | None, alone: bool) -> _Group:
        call, X, data, given, rows, columns = self.call, self.X, self.data, self.given, None, None
        if target is not None and self.columns is not None and self.encoding is not None:
            own = self.columns[target]
            columns = np.arange(own.start, own.stop) if isinstance(own, range) else own
            if not len(columns := np.union1d(columns, self._unpenalised)):
                raise ValueError("columns gives this target no column. Give it at least one.")
            X = subsets.take_columns(X, columns)
        if gaps is not None:
            missing = np.unpackbits(np.frombuffer(gaps, np.uint8), count=data.rows)
            if len(rows := np.flatnonzero(missing == 0)) < 2:
                raise ValueError(f"y is missing in all but {len(rows)} rows. Give it at least 2.")
            X, given = take_rows(X, rows), PerRow(*(take_rows(value, rows) for value in given))
        if rows is not None or columns is not None:
            data = _read_data(call, X, given)
        inner, outer = (subsets.cv_on(cv, self.data, rows) for cv in (call.model.cv, call.cv))
        model = changed(call.model, cv=inner)
        if columns is not None and self.encoding is not None and (table := data.table) is not None:
            model = subsets.model_on(model, columns, self.encoding, Encoding.of(table, {}))
        # Held-out values can send a target from its block to the general route, for all its folds.
        options = replace(model._options(), always_decompose=self._is_ridge)
        call = replace(call, model=model, options=options, cv=outer)
        plan = call.plan(data) if can_share(call) else None
        # A block of one has the bits of the general route, in up to twice its time.
        in_blocks = self._in_blocks() and not alone
        ridge = RidgeTargets(call, data, plan) if plan is not None and in_blocks else None
        return _Group(rows, columns, call, given, data, plan, ridge)

    def run(
        self, targets: Positions, progress: Progress, threads: int | None = None
    ) -> list[Part | Failed]:
        """The outcomes of `targets`, on so many `threads` or else on those of this process."""
        outcomes: list[Part | Failed] = []
        for alike in self.grouped(targets):
            try:
                group = self._group_of(self._key(alike[0]), alike[0])
            except FAULTS as error:
                outcomes += [Failed.of(k, error) for k in alike.tolist()]
                continue
            call = replace(group.call, options=group.call.options.on_threads(threads))
            for part in self._run_group(group._replace(call=call), alike, progress):
                outcomes.append(part if isinstance(part, Failed) else self._placed(part, group))
        return outcomes

    def assess(self, target: int) -> Any:
        """One target's whole assessment, or that it `Failed`."""
        series = self._series(self._group_of(self._key(target), target), lambda _, result: result)
        return series.run(np.array([target]), Progress(show=False))[0]

    def _run_group(
        self, group: _Group, targets: Positions, progress: Progress
    ) -> Iterator[Part | Failed]:
        step, threads = len(targets), group.call.options.threads
        if group.ridge is not None and group.plan is not None:
            y = self.targets.numbers(targets, self.data.rows)
            y = y if group.rows is None else y.take(group.rows, 1)
            # The general route takes the targets that are left, and says whose fault it is.
            with suppress(*FAULTS):
                if (part := group.ridge.run(targets, y, group.call, progress)) is not None:
                    targets = np.setdiff1d(targets, part.targets)
                    yield part
            if len(targets):
                step = batch_size(group.call, group.plan, group.data, threads)
        series = self._series(group, Part.of_assessment if self.call.nested else Part.of_model)
        for first in range(0, len(targets), step):
            yield from series.run(targets[first : first + step], progress, threads)

    def _series(self, group: _Group, keep: Callable[[int, Any], Any]) -> Series:
        def response(target: int) -> Data:
            data, y = group.data, take_rows(self.targets[target], group.rows)
            try:
                read = group.call.options.family.read(y, data.rows, data.sample_weight)
            except TypeError as error:
                # A y of the wrong kind is this target's fault alone.
                raise ValueError(error) from None
            return data.with_response(read, group.given)

        return Series(group.call, group.plan, group.data, response, keep)

    def _placed(self, part: Part, group: _Group) -> Part:
        """The part in terms of all of X, with only what is to be kept."""
        if part.assessment is not None and _size(part.assessment) > KEPT // len(self.targets):
            part.assessment = None
        part.rows = group.rows
        if self.encoding is not None:
            part.path = subsets.on_all_columns(part.path, group.columns, self.encoding)
            if part.estimator is not None:
                vars(part.estimator)["_model"] = part.estimator._model._replace(path=part.path)
        return part


def _read_data(call: Call[Any], X: Any, given: PerRow) -> Data:
    """Everything but y, and what is read with it."""
    if call.options.family.has_responses:
        raise ValueError(
            "MultiTaskNetCV fits all the columns of Y as one model: use its fit, or nested_cv. For "
            "a model of each column, use LassoCV, ElasticNetCV or RidgeCV here."
        )
    offset = given.offset if call.options.family.fixed_outputs else None
    options = replace(call.options, family=Gaussian(), decision=Decision())
    data = Data.read(
        options, X, np.zeros(count_rows(X)), given._replace(offset=offset, strata=None)
    )
    return replace(data, decision=call.options.decision)


def _seeded(call: Call[Any]) -> Call[Any]:
    """The call with no randomness left, so that a target gets the same folds whenever it is run."""

    def seeded(cv: Any, seed: int) -> Any:
        if supplied.shuffles(cv) and getattr(cv, "random_state", seed) is None:
            cv = copy(cv)
            cv.random_state = seed
        return cv

    seed = call.options.seed
    model = changed(call.model, random_state=seed, cv=seeded(call.model.cv, seed))
    return replace(call, model=model, options=model._options(), cv=seeded(call.cv, call.seed))


def _size(result: Assessment) -> int:
    """About how many bytes it holds."""
    size = 8 * result.y.size * (1 + len(result.repeat_scores))
    for model in (result.model, *(fold.model for fold in result.folds)):
        path, curve = model.path_, model.curve_
        size += 4000 + 3 * model.center_.nbytes + path._values.nbytes
        size += 0 if path._basis is None else path._basis.nbytes
        size += 0 if curve is None else curve.fold_scores.nbytes + 5 * curve.mean.nbytes
    return size
