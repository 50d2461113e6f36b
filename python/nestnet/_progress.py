"""A progress bar for long runs that someone is watching."""

import sys
import time
from typing import Any

from tqdm import tqdm

#: The seconds before a bar appears.
DELAY = 2.0


def _watched() -> bool:
    """Whether this is a terminal or a notebook, and not a log."""
    shell = sys.modules["IPython"].get_ipython() if "IPython" in sys.modules else None
    return hasattr(shell, "kernel") or (sys.stderr is not None and sys.stderr.isatty())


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
        if self._bar is None:
            waiting = self._show == "auto" and (
                time.monotonic() - self._began < DELAY or not _watched()
            )
            if waiting or not self._show:
                return
            self._bar = tqdm(desc="nestnet", total=self._total, unit=self._unit, leave=False)
        self._bar.total = self._total
        self._bar.update(self._done + finished - self._bar.n)
