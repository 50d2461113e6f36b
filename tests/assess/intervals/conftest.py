"""Fewer repeats, and a record of what an interval draws and fits."""

import pytest

from nestnet import _core
from nestnet._assess.intervals import reruns


@pytest.fixture(autouse=True)
def _few_repeats(monkeypatch):
    monkeypatch.setattr(reruns, "REPEATS", 2)


@pytest.fixture
def drawn(monkeypatch):
    """For each repeat that an interval draws: the rows of each fold, and each unit's block."""
    seen, draw = [], reruns.Reruns._draw

    def record(*arguments):
        made = draw(*arguments)
        seen.append(([made.folds.rows_in((k,)) for k in range(5)], made.blocks))
        return made

    monkeypatch.setattr(reruns.Reruns, "_draw", record)
    return seen


@pytest.fixture
def fitted(monkeypatch):
    """The paths that the core fits."""
    seen, run = [], _core.run

    def record(tasks, *others):
        reports = run(tasks, *others)
        seen.extend(fit for report in reports for fit in report.fits)
        return reports

    monkeypatch.setattr(_core, "run", record)
    return seen
