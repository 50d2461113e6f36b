"""When the progress bar shows, and what it counts."""

import io
import multiprocessing
import re
import sys
import threading
from types import SimpleNamespace

import pytest

from nestnet._display import progress as _progress
from tests.support.problems import simulate

PROBLEM = simulate()


class Terminal(io.StringIO):
    def isatty(self):
        return True


@pytest.fixture
def shown(monkeypatch):
    """What a run writes to a stream, if its clock jumps by `seconds` once it has begun."""

    def run(stream, seconds, **settings):
        clock = iter([0.0])
        monkeypatch.setattr(
            _progress, "time", SimpleNamespace(monotonic=lambda: next(clock, seconds))
        )
        monkeypatch.setattr(sys, "stderr", stream)
        PROBLEM.assess(settings, cv=4)
        return stream.getvalue()

    return run


@pytest.mark.parametrize(
    ("stream", "seconds", "progress", "expected"),
    [
        (Terminal, 2.1, "auto", True),
        (Terminal, 1.9, "auto", False),
        (io.StringIO, 60, "auto", False),
        (Terminal, 60, False, False),
        (io.StringIO, 0, True, True),
    ],
)
def test_only_a_long_watched_run_shows_a_bar_unasked(shown, stream, seconds, progress, expected):
    assert bool(shown(stream(), seconds, progress=progress)) == expected


@pytest.mark.parametrize(("shell", "expected"), [(SimpleNamespace(kernel=1), True), (None, False)])
def test_a_notebook_is_watched_but_importing_ipython_is_not(shown, monkeypatch, shell, expected):
    monkeypatch.setitem(sys.modules, "IPython", SimpleNamespace(get_ipython=lambda: shell))
    assert bool(shown(io.StringIO(), 60)) == expected


def test_workers_do_not_draw_on_their_parents_terminal(shown, monkeypatch):
    monkeypatch.setattr(multiprocessing.current_process(), "name", "LokyProcess-1")
    assert not shown(Terminal(), 60)


def test_a_program_with_no_standard_error_still_runs(monkeypatch):
    monkeypatch.setattr(_progress, "DELAY", 0)
    monkeypatch.setattr(sys, "stderr", None)
    assert PROBLEM.fit().coef_.any()


def test_the_count_rises_to_its_total_and_the_bar_leaves_nothing_behind(shown, monkeypatch):
    monkeypatch.setattr(_progress._Bar, "update", _drawing_every_time(_progress._Bar.update))
    threads = set(threading.enumerate())
    written = shown(Terminal(), 60)
    counts = [(int(done), int(total)) for done, total in re.findall(r"(\d+)/(\d+) \[", written)]
    assert counts == sorted(counts)
    assert all(done <= total for done, total in counts)
    # Four folds leave out one or two at a time, or none: 4 + 6 + 1 training sets.
    assert counts[-1][0] == counts[-1][1] >= 11
    assert not written.split("\r")[-2].strip()
    assert set(threading.enumerate()) <= threads


def _drawing_every_time(update):
    return lambda bar, count: (update(bar, count), bar.refresh())
