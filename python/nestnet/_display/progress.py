"""A progress bar for long runs that someone is watching."""

import multiprocessing
import sys
import time
from typing import Any

from tqdm import tqdm

#: The seconds before a bar appears.
DELAY = 2.0


def _watched() -> bool:
    """Whether this is a terminal or a notebook, and not a log or a worker that shares one."""
    if multiprocessing.current_process().name != "MainProcess":
        return False
    shell = sys.modules["IPython"].get_ipython() if "IPython" in sys.modules else None
    return hasattr(shell, "kernel") or bool(getattr(sys.stderr, "isatty", bool)())


class _Bar(tqdm):  # type: ignore[type-arg]
    #: tqdm's monitor thread would outlive the run, and make a later fork unsafe.
    monitor_interval = 0


class Progress:
    """Counts work whose total grows as it is discovered. `show` is True, False or "auto"."""

    def __init__(self, show: bool | str, unit: str = "path") -> None:
        self._show, self._unit, self._began = show, unit, time.monotonic()
        self._done, self._total = 0, 0
        self._bar: Any = None

    def __enter__(self) -> "Progress":
        return self

    def __exit__(self, *_: object) -> None:
        if self._bar is not None:
            self._bar.close()

    def expect(self, count: int) -> None:
        """There are at least `count` more pieces of work after those that are done."""
        self._total = max(self._total, self._done + count)

    def advance(self, count: int) -> None:
        self._done += count
        self.watch(0)

    def watch(self, finished: int) -> None:
        """Shows `finished` pieces of the batch that is running, on top of those that are done."""
        done = self._done + finished
        if self._bar is None:
            early = time.monotonic() - self._began < DELAY
            if not self._show or (self._show == "auto" and (early or not _watched())):
                return
            # With `initial`, earlier work stays out of the rate. With no `miniters`, the clock
            # keeps moving during a long piece.
            self._bar = _Bar(
                desc="nestnet",
                initial=done,
                total=max(self._total, done),
                unit=self._unit,
                miniters=0,
                leave=False,
            )
        self._bar.total = max(self._total, done)
        self._bar.update(done - self._bar.n)
