"""All that is needed to fit or assess any of a call's targets, here or on a worker."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from copy import copy, deepcopy
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from nestnet._assess.call import Call, read_calls, rereadable
from nestnet._columns import vectors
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
from nestnet._inputs.table import Table, count_rows
from nestnet._many import ridge_targets, subsets
from nestnet._many.batches import (
    FAULTS,
    Failure,
    Series,
    batch_size,
    can_share,
    describe,
    on_threads,
)
from nestnet._many.fitting import Fitting
from nestnet._many.ridge_targets import RidgeTargets
from nestnet._many.targets import Targets, take_rows
from nestnet._results.assessment import Assessment
from nestnet._results.part import Failed, Part

#: The bytes that whole assessments may take, over all targets. Any others are made again.
KEPT = 128 << 20
#: The most bytes of X or Y that a result copies, so that the user may change them afterwards.
_COPIED = 32 << 20
#: Up to this many ridge targets are assessed whole, which gives the same numbers.
_FEW = 32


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
class Job:
    call: Call[Any]
    X: Any
    Y: Any
    targets: Targets
    given: PerRow
    nested: dict[str, Any] | None
    #: All the rows and columns, with a y that cannot be at fault.
    data: Data
    #: That of all of X, or None under `preprocess`.
    encoding: Encoding | None
    #: A hash of each row of X, unless `preprocess` reads it, and the bytes of X.
    hashes: Any
    size: int
    #: Each target's columns, or None if all have all.
    columns: list[Any] | None = None
    #: The latest groups, by their keys.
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
    ) -> "Job":
        """`nested` has the arguments of a nested run. A fault of the call is raised here."""
        if nested is None:
            call: Call[Any] = Fitting(**vars(read_calls([model], None, [], 1, None, 0)[0]))
        else:
            nested = nested | {"cv": rereadable(nested["cv"])}
            (call,) = read_calls([model], **nested)
        targets, call = Targets.read(X, Y), _seeded(call)
        named = {f"Y[{key!r}]": y for key, y in Y.items()} if isinstance(Y, Mapping) else {"Y": Y}
        index = vectors.check_aligned(X=X, **named, **given)
        data = _read_data(call, X if columns is None else subsets.by_column(X), PerRow(**given))
        data.index = index
        # These are read with each y, after its missing rows have been taken out.
        for name in ("offset", "strata"):
            if given[name] is not None:
                vectors.check_length(name, vectors.as_array(given[name]), data.rows)
        job = cls(call, data.X, Y, targets, PerRow(**given), nested, data, None, None, 0)
        if data.table is not None:
            source = FeatureSource(data, call.options)
            features = source.features(Splits.whole(data.rows), (), [])
            job.encoding, job.hashes, job.size = features.encoding, source.hashes, features.size
        if columns is not None:
            job.columns = subsets.read_columns(columns, targets, job.encoding)
        return job

    @property
    def assesses(self) -> bool:
        return self.nested is not None

    def arguments(self) -> dict[str, Any]:
        """Those that make this job again. They are copies, but for an X or a Y that is large."""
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
        return subsets.unpenalised_columns(self.call.options, self.encoding)

    def _key(self, target: int) -> Any:
        columns = None if self.columns is None else self.columns[target]
        return self._gaps.get(target), columns.tobytes() if isinstance(
            columns, np.ndarray
        ) else columns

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
        few = self.assesses and len(self.targets) <= _FEW and self.call.options.tunes
        return self._is_ridge and not few

    def batch_size(self, workers: int) -> int:
        """How many targets of one group to do together. A fault of `cv` is raised here."""
        if not can_share(self.call):
            return 1
        plan = self._group_of((None, None), None).plan
        assert plan is not None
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
            rows = np.flatnonzero(
                np.unpackbits(np.frombuffer(gaps, np.uint8), count=data.rows) == 0
            )
            if len(rows) < 2:
                raise ValueError(f"y is missing in all but {len(rows)} rows. Give it at least 2.")
            X, given = take_rows(X, rows), PerRow(*(take_rows(value, rows) for value in given))
        if rows is not None or columns is not None:
            data = _read_data(call, X, given)
        model = call.model._with(
            vars(call.model) | {"cv": subsets.cv_on(call.model.cv, self.data, rows)}
        )
        if columns is not None and self.encoding is not None and (table := data.table) is not None:
            model = subsets.model_on(model, columns, self.encoding, _names_of(table))
        # Held-out values can send a target from its block to the general route, for all its folds.
        options = replace(model._options(), always_decompose=self._is_ridge)
        call = replace(
            call, model=model, options=options, cv=subsets.cv_on(call.cv, self.data, rows)
        )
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
                outcomes += [Failed(k, describe(error)) for k in alike.tolist()]
                continue
            group = group._replace(call=on_threads(group.call, threads))
            for part in self._run_group(group, alike, progress):
                outcomes.append(part if isinstance(part, Failed) else self._placed(part, group))
        return outcomes

    def assess(self, target: int) -> Any:
        """One target's whole assessment, or its `Failure`."""
        group = self._group_of(self._key(target), target)
        group = group._replace(call=on_threads(group.call, None))
        return self._series(group).run([target], Progress(show=False))[0]

    def _run_group(
        self, group: _Group, targets: Positions, progress: Progress
    ) -> Iterator[Part | Failed]:
        rest: Sequence[int] = targets.tolist()
        if group.ridge is not None:
            y = self.targets.numbers(targets, self.data.rows)
            y = y if group.rows is None else y.take(group.rows, 1)
            # The general route says whose fault it is.
            with suppress(*FAULTS):
                if (part := group.ridge.run(targets, y, group.call, progress)) is not None:
                    rest = np.setdiff1d(targets, part.targets).tolist()
                    yield part
        step = max(1, len(rest))
        if rest and group.ridge is not None and group.plan is not None:
            step = batch_size(group.call, group.plan, group.data, group.call.options.threads)
        for first in range(0, len(rest), step):
            some = rest[first : first + step]
            for k, outcome in zip(some, self._series(group).run(some, progress), strict=True):
                if isinstance(outcome, Failure):
                    yield Failed(k, outcome.message)
                else:
                    yield (Part.of_assessment if self.assesses else Part.of_model)(k, outcome)

    def _series(self, group: _Group) -> Series:
        def response(target: int) -> Data:
            data, y = group.data, take_rows(self.targets[target], group.rows)
            try:
                read = group.call.options.family.read(y, data.rows, data.sample_weight)
            except TypeError as error:
                # A y of the wrong kind is this target's fault alone.
                raise ValueError(error) from None
            offset = vectors.offsets(group.given.offset, data.rows, read.outputs)
            data.decision.check(read)
            return replace(data.with_response(read.within(group.given.strata)), offset=offset)

        return Series(group.call, group.plan, response, keep=lambda result: result)

    def _placed(self, part: Part, group: _Group) -> Part:
        """The part in terms of all of X, with only what is to be kept."""
        if part.assessment is not None and _size(part.assessment) > KEPT // len(self.targets):
            part.assessment = None
        if group.rows is not None:
            part.rows = group.rows
        if self.encoding is not None:
            part.path = subsets.on_all_columns(part.path, group.columns, self.encoding)
            if part.estimator is not None:
                vars(part.estimator)["_model"] = part.estimator._model._replace(path=part.path)
        return part


def _names_of(table: Table) -> Encoding:
    return Encoding(table.width, table.names, layout=table.layout)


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
    model = call.model._with(
        vars(call.model) | {"random_state": seed, "cv": seeded(call.model.cv, seed)}
    )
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
