"""Maps tasks over the workers of joblib or Dask, each of which gets a shared payload once."""

import contextlib
import os
import pickle
import tempfile
import threading
import time
import uuid
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import CancelledError
from functools import partial
from pathlib import Path
from typing import Any, Generic, TypeVar

import joblib
import sklearn

from nestnet._common.arguments import count
from nestnet._engine import parcel

_Payload = TypeVar("_Payload")
_Task = TypeVar("_Task")
_Result = TypeVar("_Result")

#: The times that a task is submitted to a cluster that keeps losing its data.
_ATTEMPTS = 8
#: The most bytes of a task that travel in Dask's graph. Larger ones are scattered.
_IN_A_GRAPH = 1 << 20
#: On a worker, the payloads that it has unpacked, by token.
_OPEN: dict[str, Any] = {}
#: The most that a Dask worker keeps, since a caller that is killed never frees its own.
_MOST_OPEN = 4
_OPENING = threading.Lock()


def count_workers(n_jobs: int | None) -> int:
    """The tasks that can run at once away from the caller, under joblib's backend. 0 is none."""
    if n_jobs is not None and not (isinstance(n_jobs, int) and n_jobs < 0):
        count("n_jobs", n_jobs)
    backend, configured = joblib.parallel.get_active_backend()
    asked = n_jobs or configured or backend.default_n_jobs
    if asked == 1:
        return 0
    workers = int(backend.effective_n_jobs(asked))
    return max(workers, 1) if hasattr(backend, "client") else workers * (workers > 1)


class Workers(Generic[_Payload]):
    """Threads, which read the payload itself. Subclasses send it to other processes."""

    def __init__(self, payload: _Payload, count: int, backend: Any) -> None:
        self.payload, self.count, self._backend = payload, count, backend
        #: scikit-learn's configuration belongs to a thread, so the caller's travels with each task.
        self._config = sklearn.get_config()
        self._token = uuid.uuid4().hex

    def map(
        self, function: Callable[[_Payload, _Task], _Result], tasks: Sequence[_Task]
    ) -> Iterator[tuple[int, _Result]]:
        """Each task's position and `function(payload, task)`, as they end. An error is raised."""
        return self._through_joblib(
            _call, [(self.payload, self._config, function, task) for task in tasks]
        )

    def close(self) -> None:
        """Frees the workers' copies of the payload."""

    def _through_joblib(self, function: Any, calls: Iterable[Any]) -> Iterator[tuple[int, Any]]:
        # Not every backend can hand results over as they come.
        form = "generator_unordered" if self._backend.supports_return_generator else "list"
        parallel = joblib.Parallel(self.count, return_as=form, batch_size=1, max_nbytes=None)
        yield from parallel(joblib.delayed(_numbered)(function, *pair) for pair in enumerate(calls))


class _Processes(Workers[_Payload]):
    """Local processes map the payload from one file. Other backends get it with every task."""

    def __init__(self, payload: _Payload, count: int, backend: Any) -> None:
        super().__init__(payload, count, backend)
        frames = parcel.pack(payload)
        self._folder = tempfile.TemporaryDirectory(
            prefix="nestnet-", dir=os.environ.get("JOBLIB_TEMP_FOLDER"), ignore_cleanup_errors=True
        )
        self._source: tuple[Any, ...] = (_run_alone, frames)
        if isinstance(
            backend, joblib.parallel.LokyBackend | joblib.parallel.MultiprocessingBackend
        ):
            path = Path(self._folder.name, self._token)
            self._source = (_run_from_file, (path, parcel.write(frames, path)))

    def map(
        self, function: Callable[[_Payload, _Task], _Result], tasks: Sequence[_Task]
    ) -> Iterator[tuple[int, _Result]]:
        run, source = self._source
        calls = ((source, parcel.dumps((self._config, function, task))) for task in tasks)
        for position, result in self._through_joblib(run, calls):
            yield position, pickle.loads(result)

    def close(self) -> None:
        self._folder.cleanup()


class _Cluster(Workers[_Payload]):
    """Dask's workers. The payload is scattered, so that it is in no graph.

    Dask cannot redo scattered data: if all its holders are lost, it cancels the tasks that need it.
    They are then submitted again, after the payload. Dask also drops copies that no task waits for,
    so after the first `map` a task asks for the payload only if its worker turns out to lack it.
    """

    def __init__(self, payload: _Payload, count: int, backend: Any) -> None:
        super().__init__(payload, count, backend)
        self._client, self._frames = backend.client, parcel.pack(payload)
        self._scattered: Any = None

    def map(
        self, function: Callable[[_Payload, _Task], _Result], tasks: Sequence[_Task]
    ) -> Iterator[tuple[int, _Result]]:
        from distributed import as_completed

        positions: dict[Any, int] = {}
        pending: Any = as_completed(loop=self._client.loop)  # type: ignore[no-untyped-call]

        submitted = [0] * len(tasks)

        def submit(position: int, with_payload: bool) -> None:
            submitted[position] += 1
            if submitted[position] > _ATTEMPTS:
                raise RuntimeError(
                    f"The cluster lost the data of a task {_ATTEMPTS} times. Its workers may be "
                    "running out of memory: see their logs."
                )
            call = parcel.dumps((self._config, function, tasks[position]))
            future = self._client.submit(
                _run_on_cluster,
                self._token,
                self._send() if with_payload else None,
                call if len(call) < _IN_A_GRAPH else self._scatter(call),
                **{"pure": False, **self._backend.submit_kwargs},
            )
            positions[future] = position
            pending.add(future)

        first = self._scattered is None
        try:
            for position in range(len(tasks)):
                submit(position, first)
            # A caller that is itself a task gives up its thread while it waits.
            with self._backend.retrieval_context():
                for future in pending:
                    position, result = positions.pop(future), None
                    with contextlib.suppress(CancelledError):
                        result = future.result()
                    if result is None:
                        submit(position, True)
                    else:
                        yield position, pickle.loads(result)
        finally:
            if positions:
                self._client.cancel(list(positions))

    def _send(self) -> Any:
        if self._scattered is None or self._scattered.status != "finished":
            self._scattered = self._scatter(self._frames)
            self._replicate(self._scattered)
        return self._scattered

    def _replicate(self, data: Any) -> None:
        """Has every worker fetch `data`, since Dask sends a task to a worker that holds its input.

        Dask's own broadcast never returns if a worker dies during it. A task is moved to another.
        """
        fetch = partial(self._client.submit, len, data, allow_other_workers=True, pure=False)
        waiting = {worker: fetch(workers=[worker]) for worker in self._client.nthreads()}
        while waiting:
            time.sleep(0.01)
            # A busy worker fetches a task's input long before it runs the task.
            holders = self._client.who_has([data]).get(data.key, ())
            waiting = {w: task for w, task in waiting.items() if not (w in holders or task.done())}

    def _scatter(self, value: Any) -> Any:
        """A worker may be dead before the scheduler knows it, which makes a scatter fail."""
        scatter = partial(self._client.scatter, [value], hash=False)
        for attempt in range(1, _ATTEMPTS):
            with contextlib.suppress(OSError):
                return scatter()[0]
            time.sleep(0.1 * attempt)
        return scatter()[0]

    def close(self) -> None:
        if self._scattered is not None and self._client.status == "running":
            self._scattered = None
            self._client.run(_forget, self._token, on_error="ignore")


@contextlib.contextmanager
def share(payload: _Payload, workers: int) -> Iterator[Workers[_Payload]]:
    """So many `workers` of the active backend, from `count_workers`, that hold `payload`.

    A worker unpacks the payload once, so it can keep things there from one task to the next. Its
    threads share it.
    """
    backend = joblib.parallel.get_active_backend()[0]
    kind: type[Workers[_Payload]] = _Processes
    if hasattr(backend, "client"):
        kind = _Cluster
    elif getattr(backend, "supports_sharedmem", False):
        kind = Workers
    with contextlib.closing(kind(payload, workers, backend)) as team:
        yield team


def _numbered(function: Any, position: int, arguments: Any) -> tuple[int, Any]:
    return position, function(*arguments)


def _call(payload: Any, config: dict[str, Any], function: Any, task: Any) -> Any:
    with sklearn.config_context(**config):
        return function(payload, task)


def _run(payload: Any, call: bytes) -> bytes:
    return parcel.dumps(_call(payload, *pickle.loads(call)))


def _run_alone(frames: parcel.Frames, call: bytes) -> bytes:
    return _run(parcel.unpack(frames), call)


def _run_from_file(source: tuple[Path, list[int]], call: bytes) -> bytes:
    path = source[0]
    if path.name not in _OPEN:
        _OPEN[path.name] = parcel.unpack(parcel.read(*source))
        threading.Thread(target=_forget_with_file, args=(path,), daemon=True).start()
    return _run(_OPEN[path.name], call)


def _forget_with_file(path: Path) -> None:
    """joblib keeps its processes for later calls, and has no way to address each of them."""
    while path.exists():
        time.sleep(0.2)
    _forget(path.name)


def _run_on_cluster(token: str, frames: parcel.Frames | None, call: bytes) -> bytes | None:
    """None if this worker needs the payload."""
    with _OPENING:
        if token not in _OPEN:
            if frames is None:
                return None
            _OPEN[token] = parcel.unpack(frames)
            for stale in list(_OPEN)[:-_MOST_OPEN]:
                _forget(stale)
        payload = _OPEN[token]
    return _run(payload, call)


def _forget(token: str) -> None:
    _OPEN.pop(token, None)
