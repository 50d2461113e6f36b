"""A folder in which a many-target call saves each batch as it ends, and from which it resumes."""

import hashlib
import io
import json
import os
import pickle
import types
from collections.abc import Iterator
from contextlib import suppress
from importlib.metadata import version
from pathlib import Path
from typing import Any

import cloudpickle
import narwhals.stable.v2 as nw
import numpy as np

from nestnet._columns import frames, vectors
from nestnet._common.files import write_whole
from nestnet._common.stored import changed
from nestnet._common.types import Seed
from nestnet._estimators.base import PenalisedCV
from nestnet._many.part import Failed, Part
from nestnet._many.workload import Workload

#: The parameters that change no result.
_FREE = ("n_threads", "progress")


class Checkpoint:
    """`call.json` has the seeds and each argument's digest. A file is named only once whole."""

    def __init__(self, folder: Any, work: Workload) -> None:
        saved, digests = _read_call(folder), _digests(work)
        self._folder, self._work = Path(folder), work
        self._folder.mkdir(parents=True, exist_ok=True)
        if not saved:
            if any(self._folder.glob("*.batch")):
                raise ValueError(
                    f"checkpoint {str(folder)!r} has batches but no call.json, so their call is "
                    "unknown. Give another folder, or empty this one."
                )
            seeds = {"seeds": [work.call.options.seed, work.call.seed]}
            write_whole(self._folder / "call.json", json.dumps(digests | seeds, indent=1).encode())
        elif changed := [name for name in digests if saved.get(name) != digests[name]]:
            raise ValueError(
                f"checkpoint {str(folder)!r} belongs to a call that differs in "
                f"{', '.join(changed)}. Repeat that call to resume it, or give another folder."
            )

    def saved(self) -> Iterator[Part | Failed]:
        """The outcomes in every batch that is whole. A damaged one is done again."""
        for file in sorted(self._folder.glob("*.batch")):
            content = file.read_bytes()
            if hashlib.sha256(content).hexdigest() == file.stem:
                yield from _Reader(self._work, content).load()

    def save(self, outcomes: list[Part | Failed]) -> None:
        writer = _Writer(self._work)
        writer.dump(outcomes)
        content = writer.stream.getbuffer()
        write_whole(self._folder / f"{hashlib.sha256(content).hexdigest()}.batch", content)


def _read_call(folder: Any) -> dict[str, Any]:
    """What `call.json` holds, or nothing if the run has not begun."""
    if not isinstance(folder, str | os.PathLike):
        raise TypeError(f"checkpoint must be the path of a folder, not {folder!r}.")
    if Path(folder).exists() and not Path(folder).is_dir():
        raise ValueError(f"checkpoint is the file {str(folder)!r}. Give it a folder.")
    if not (file := Path(folder, "call.json")).exists():
        return {}
    with suppress(ValueError):
        if isinstance(saved := json.loads(file.read_bytes()), dict) and "seeds" in saved:
            return saved
    raise ValueError(
        f"checkpoint {str(folder)!r} has a call.json that is damaged or is not nestnet's. Give "
        "another folder, or empty this one."
    )


def resumed_seeds(folder: Any, model: PenalisedCV, random_state: Seed) -> tuple[PenalisedCV, Seed]:
    """The model and `random_state`, with the first call's seeds in the place of None."""
    if folder is None or not (saved := _read_call(folder)):
        return model, random_state
    inner, outer = saved["seeds"]
    if isinstance(model, PenalisedCV) and model.random_state is None:
        model = changed(model, random_state=inner)
    return model, outer if random_state is None else random_state


class _Writer(cloudpickle.Pickler):  # type: ignore[misc]
    """Leaves out the encoding of X, which may name a million columns."""

    def __init__(self, work: Workload) -> None:
        self.stream, self._encoding = io.BytesIO(), work.encoding
        super().__init__(self.stream, protocol=5)

    def persistent_id(self, value: Any) -> str | None:
        return "encoding" if value is self._encoding and value is not None else None


class _Reader(pickle.Unpickler):
    def __init__(self, work: Workload, content: bytes) -> None:
        super().__init__(io.BytesIO(content))
        self._encoding = work.encoding

    def persistent_load(self, _: Any) -> Any:
        return self._encoding


def _digests(work: Workload) -> dict[str, str]:
    call, table, responses = work.call, work.data.table, work.targets.responses
    parameters = {name: v for name, v in vars(call.model).items() if name not in _FREE}
    arguments = {
        "the version of nestnet": version("nestnet"),
        "the function": call.nested,
        "model": (type(call.model), parameters),
        "X": work.X if table is None else (work.hashes, work.encoding, table.declared),
        "Y": (work.targets.names, responses),
        "columns": work.columns,
        **(work.nested or {}),
        "random_state": call.seed,
        "cv": call.cv,
        **work.given._asdict(),
    }
    return {name: _digest(value) for name, value in arguments.items()}


def _digest(value: Any) -> str:
    digest = hashlib.sha256()
    _Digester(types.SimpleNamespace(write=digest.update)).dump(value)
    return digest.hexdigest()


class _Digester(pickle.Pickler):
    """Writes equal values alike in any process. What it writes is never read."""

    def __init__(self, file: Any) -> None:
        super().__init__(file, protocol=5)
        # Whether two equal objects are the same one is of no account.
        self.fast = True
        self._functions: set[Any] = set()

    def persistent_id(self, value: Any) -> Any:
        if isinstance(value, types.FunctionType):
            # A function may hold itself.
            if value in self._functions:
                return value.__qualname__
            self._functions.add(value)
        return _plain(value)


def _plain(value: Any) -> Any:
    """What stands for a value whose pickle may vary, or that has none. Else None."""
    if isinstance(value, np.ndarray) and not value.dtype.hasobject:
        digest, rows = hashlib.sha256(), np.atleast_1d(value)
        step = max(1, (1 << 22) // max(1, rows[:1].size))
        for first in range(0, len(rows), step):
            digest.update(
                np.ascontiguousarray(rows[first : first + step]).reshape(-1).view(np.uint8).data
            )
        return str(value.dtype), value.shape, digest.digest()
    if frames.is_frame(value) or nw.dependencies.is_into_series(value):
        native = nw.from_native(value, eager_only=True, allow_series=True)
        columns = native.iter_columns() if frames.is_frame(value) else [native]
        return [(str(c.name), str(c.dtype), vectors.as_array(c.to_native())) for c in columns]
    if isinstance(value, set | frozenset):
        return sorted(map(_digest, value))
    if isinstance(value, types.FunctionType):
        cells = [cell.cell_contents for cell in value.__closure__ or ()]
        return value.__qualname__, value.__code__, value.__defaults__, value.__kwdefaults__, cells
    if isinstance(value, types.CodeType):
        return value.co_code, value.co_consts, value.co_names
    if isinstance(value, type | types.ModuleType):
        return value.__name__
    return None
