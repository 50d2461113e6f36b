"""How many threads a run may use, and how much memory."""

import functools
import os
import sys
from pathlib import Path

import psutil

from . import _core

#: Runs that need fewer bytes than this start without asking what is free.
_TRIFLE = 32 << 20
#: Address space that a thread takes for its stack and its allocator's arena.
_PER_THREAD = 80 << 20


@functools.cache
def _usable_cores(affinity: int) -> int:
    """Reading the container's quota takes longer than a small fit, so it is done once."""
    return _core.usable_cores()


def default_threads() -> int:
    """The usable cores, within the limit that joblib and Dask set for their workers."""
    limit = os.environ.get("OMP_NUM_THREADS", "").split(",")[0].strip()
    cores = _usable_cores(len(os.sched_getaffinity(0)) if sys.platform == "linux" else 0)
    return min(cores, int(limit)) if limit.isdecimal() and int(limit) else cores


def threads_for(n_threads: int | None) -> int:
    """The threads that a model's `n_threads` means in this process."""
    return default_threads() if n_threads is None or n_threads == -1 else n_threads


def free_memory(threads: int) -> int:
    """The bytes that can still be allocated, within any container or address-space limit."""
    free, used = [psutil.virtual_memory().available], psutil.Process().memory_info()
    if sys.platform == "linux":
        cap = psutil.Process().rlimit(psutil.RLIMIT_AS)[0]
        if cap != psutil.RLIM_INFINITY:
            free.append(cap - used.vms - threads * _PER_THREAD)
        for name in ("memory.max", "memory/memory.limit_in_bytes"):
            file = Path("/sys/fs/cgroup", name)
            if file.exists() and (limit := file.read_text().strip()).isdecimal():
                free.append(int(limit) - used.rss)
    return max(0, int(min(free)))


def lanes(threads: int, kept: int, running: int, cause: str) -> int:
    """How many fits can run at once, if each needs `running` bytes beside the `kept` ones."""
    if kept + threads * running < _TRIFLE:
        return threads
    free = free_memory(threads)
    if kept + running > free:
        raise MemoryError(
            f"This run needs about {(kept + running) / 1e6:,.0f} MB beyond its input, but only "
            f"{free / 1e6:,.0f} MB is free. {running / 1e6:,.0f} MB is for fitting {cause}, and "
            f"{kept / 1e6:,.0f} MB for what the folds share and return. Use fewer columns "
            "(screen=), rows, folds or candidates, or allow more memory."
        )
    return min(threads, (free - kept) // max(running, 1))
