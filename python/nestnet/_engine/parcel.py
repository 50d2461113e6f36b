"""Pickles a value for other processes, with its arrays apart and its mapped files as paths."""

import hashlib
import io
import mmap
import os
import pickle
from collections.abc import Sequence
from itertools import pairwise
from pathlib import Path
from typing import Any, TypeAlias

import cloudpickle
import numpy as np
from numpy.typing import NDArray

from nestnet._bridge.pickling import REDUCERS

#: The pickle, and then the memory of each of its arrays.
Frames: TypeAlias = Sequence[NDArray[np.uint8]]

#: Frames in a file start at multiples of this, which suits every dtype.
_ALIGNMENT = 64
#: The values of a mapped array by which a worker knows that it has opened the same file.
_SAMPLE = 256


def dumps(value: Any, buffer_callback: Any = None) -> bytes:
    """As `pickle.dumps`. Functions that are defined on the spot go by value."""
    stream = io.BytesIO()
    _Pickler(stream, protocol=5, buffer_callback=buffer_callback).dump(value)
    return stream.getvalue()


def pack(value: Any) -> Frames:
    """Contiguous arrays are not copied."""
    buffers: list[pickle.PickleBuffer] = []
    parts = [memoryview(dumps(value, buffers.append)), *(buffer.raw() for buffer in buffers)]
    return [np.frombuffer(part, np.uint8) for part in parts]


def unpack(frames: Frames) -> Any:
    # Dask may deliver a frame at any address, and the core reads only aligned arrays.
    aligned = [frame.copy() if frame.ctypes.data % 8 else frame for frame in frames]
    return pickle.loads(aligned[0].data, buffers=aligned[1:])


def write(frames: Frames, path: Path) -> list[int]:
    """Puts the frames in a file, and returns where each ends."""
    ends = []
    with path.open("wb") as file:
        for frame in frames:
            file.write(bytes(-file.tell() % _ALIGNMENT))
            file.write(frame.data)
            ends.append(file.tell())
    return ends


def read(path: Path, ends: Sequence[int]) -> Frames:
    """Maps the frames of a file. Processes share its pages, and keep any writes to themselves."""
    whole = np.asarray(np.memmap(path, np.uint8, "c"))
    return [whole[last + -last % _ALIGNMENT : end] for last, end in pairwise([0, *ends])]


class _Pickler(cloudpickle.Pickler):  # type: ignore[misc]
    def reducer_override(self, value: Any) -> Any:
        if (reducer := REDUCERS.get(type(value))) is not None:
            return reducer(value)
        if type(value) in (np.ndarray, np.memmap) and value.size:
            if (mapped := _shared_map(value)) is not None:
                mapped.flush()
                offset = mapped.offset + value.ctypes.data - mapped.ctypes.data
                layout = value.shape, value.dtype, offset, value.strides
                return _map_again, (os.fspath(mapped.filename), *layout, _digest(value))
            if type(value) is np.memmap:
                return np.asarray, (np.asarray(value),)
        return super().reducer_override(value)


def _shared_map(array: Any) -> Any:
    """The memory map that `array` is a view of, if another process can open the same values."""
    while isinstance(array.base, np.ndarray):
        array = array.base
    is_map = isinstance(array, np.memmap) and isinstance(array.base, mmap.mmap)
    # Changes to a copy-on-write map are not in its file.
    if is_map and array.mode != "c" and array.filename and os.path.exists(array.filename):
        return array
    return None


def _digest(array: NDArray[Any]) -> bytes:
    places = np.linspace(0, array.size - 1, _SAMPLE).astype(np.intp)
    return hashlib.sha256(array.flat[places].tobytes()).digest()


def _map_again(
    path: str, shape: Any, dtype: Any, offset: int, strides: Any, digest: bytes
) -> NDArray[Any]:
    advice = "Put it where all workers can read it, or pass numpy.array(X) to send its values."
    if not os.path.exists(path):
        raise FileNotFoundError(f"A worker cannot find {path}, which X is mapped from. {advice}")
    file = np.memmap(path, np.uint8, "r")
    reach = offset + sum(max(0, (n - 1) * step) for n, step in zip(shape, strides, strict=True))
    if reach + dtype.itemsize <= len(file):
        array: NDArray[Any] = np.ndarray(shape, dtype, file, offset, strides)
        if _digest(array) == digest:
            return array
    raise ValueError(f"On a worker, {path} is not the file that X is mapped from. {advice}")
