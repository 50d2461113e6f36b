"""Runs the user's code with BLAS and OpenMP on one thread, since their sums vary with the count."""

import functools
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from threadpoolctl import ThreadpoolController

_LOCK = threading.Lock()
#: The limit on BLAS is the whole process's, so all who are inside share the counts to restore.
_inside: list[list[tuple[Any, int]]] = []


@functools.cache
def _libraries(api: str) -> list[Any]:
    """Finding them takes milliseconds. Those of NumPy, SciPy and scikit-learn are loaded by now."""
    return list(ThreadpoolController().select(user_api=api).lib_controllers)


def _limit(api: str) -> list[tuple[Any, int]]:
    counts = [(library, library.get_num_threads()) for library in _libraries(api)]
    _set([(library, 1) for library, _ in counts])
    return counts


def _set(counts: list[tuple[Any, int]]) -> None:
    for library, count in counts:
        # Newer versions of threadpoolctl leave OpenBLAS to the first thread that set its limit.
        release = getattr(library, "clear_controlling_thread", lambda force: None)
        release(force=True)
        library.set_num_threads(count)
        release(force=False)


@contextmanager
def one_thread() -> Iterator[None]:
    # The limit on OpenMP is each thread's own.
    openmp = _limit("openmp")
    with _LOCK:
        blas = _limit("blas")
        _inside.append(_inside[0] if _inside else blas)
    try:
        yield
    finally:
        with _LOCK:
            blas = _inside.pop()
            _set([] if _inside else blas)
        _set(openmp)
