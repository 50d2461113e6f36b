"""How many threads a run may use, and how much memory."""

import functools
import os
import sys
from collections.abc import Iterator
from pathlib import Path

import psutil

from nestnet import _core

if sys.platform == "linux":
    import resource

#: Runs that need fewer bytes than this start without asking what is free.
_NEGLIGIBLE = 32 << 20
#: Address space that a thread takes for its stack and its allocator's arena.
_PER_THREAD = 80 << 20
#: The root of the file system, under which Linux describes control groups.
_ROOT = Path("/")
#: For each version of control groups: its folder, the files of its limit and its usage, and the
#: entry of `memory.stat` for cached files, which the kernel drops before it kills a process.
_CGROUPS = {
    "": ("sys/fs/cgroup", "memory.max", "memory.current", "inactive_file"),
    "memory": (
        "sys/fs/cgroup/memory",
        "memory.limit_in_bytes",
        "memory.usage_in_bytes",
        "total_inactive_file",
    ),
}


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
    """The threads that a model's `n_threads` means in this process.

    Under an address-space cap, threads may take a quarter of the room that is left for them.
    """
    threads = default_threads() if n_threads is None or n_threads == -1 else n_threads
    if isinstance(threads, int) and threads > 1 and (room := _address_space()) is not None:
        started = _core.idle_threads()
        return min(threads, max(1, started, (room // _PER_THREAD + started) // 4))
    return threads


def _address_space() -> int | None:
    """The bytes that can still be mapped, if there is a cap."""
    if sys.platform != "linux":
        return None
    cap = resource.getrlimit(resource.RLIMIT_AS)[0]
    return None if cap == resource.RLIM_INFINITY else cap - psutil.Process().memory_info().vms


def _cgroup_room() -> Iterator[int]:
    """The bytes left in each control group that limits this process: its own, and those above."""
    listing = _ROOT / "proc/self/cgroup"
    for line in listing.read_text().splitlines() if listing.exists() else ():
        _, controllers, group = line.split(":", 2)
        for version in _CGROUPS.keys() & controllers.split(","):
            mount, limit_file, usage_file, cached = _CGROUPS[version]
            for level in (Path(group), *Path(group).parents):
                folder = _ROOT / mount / level.relative_to("/")
                file = folder / limit_file
                if file.exists() and (limit := file.read_text().strip()).isdecimal():
                    stat = dict(map(str.split, (folder / "memory.stat").read_text().splitlines()))
                    yield int(limit) - int((folder / usage_file).read_text()) + int(stat[cached])


def free_memory(threads: int) -> int:
    """The bytes that can still be allocated once `threads` are running, within every limit."""
    free = [psutil.virtual_memory().available, *_cgroup_room()]
    if (room := _address_space()) is not None:
        free.append(room - max(0, threads - _core.idle_threads()) * _PER_THREAD)
    return max(0, min(free))


def require(size: int, cause: str) -> None:
    """Raises MemoryError unless `size` bytes are free. `cause` says what they are for."""
    if size >= _NEGLIGIBLE and size > (free := free_memory(0)):
        raise MemoryError(
            f"This call needs about {size / 1e6:,.0f} MB for {cause}, but only {free / 1e6:,.0f} "
            "MB is free. Ask for less at a time, or allow more memory."
        )


def lanes(threads: int, kept: int, running: int, cause: str) -> int:
    """How many fits can run at once, if each needs `running` bytes beside the `kept` ones."""
    if kept + threads * running < _NEGLIGIBLE:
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
