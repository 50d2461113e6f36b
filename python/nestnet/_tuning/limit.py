"""`max_features`: a run's grid ends before its own fit first uses too many columns."""

from collections.abc import Sequence

from nestnet._engine.dispatch import Engine
from nestnet._engine.requests import PathKey
from nestnet._tuning.runs import Run, cover_stretches


def cover_within_limit(engine: Engine, wanted: Sequence[tuple[Run, PathKey]]) -> None:
    """As `cover_stretches`, but a leg at a time, so that none is solved beyond the limit."""
    if (most := engine.options.max_features) is None:
        cover_stretches(engine, wanted)
        return
    goals = {(run, key): run.stretches[key].low for run, key in wanted}
    for (run, key), goal in goals.items():
        run.stretches[key].low = max(goal, run.whole.paths[key].low)
    while wanted:
        cover_stretches(engine, wanted)
        going = []
        for run, key in wanted:
            stretch, path = run.stretches[key], run.whole.paths[key]
            if (over := path.selected(stretch) > most).any():
                stretch.cut(int(over.argmax()))
            elif stretch.low > goals[run, key]:
                stretch.low = max(goals[run, key], stretch.low - path.stride)
                going.append((run, key))
        wanted = going


def too_many_columns(most: int | None) -> ValueError:
    return ValueError(
        f"max_features is {most}, but in a training set even the largest of lambdas uses more "
        "columns. Give larger values in lambdas, or leave it as None."
    )
