"""The steps of tuning: solve the paths, grow the grid, choose, and refit."""

from collections.abc import Sequence

from nestnet._engine.dispatch import Engine
from nestnet._folds.splits import Splits
from nestnet._model.path import Path
from nestnet._tuning.choice import choose
from nestnet._tuning.early_stop import past_saving
from nestnet._tuning.refit import Tuned, make_path, refit, wants_path
from nestnet._tuning.runs import Run, TrainingSet, TrainingSets, begin_paths, cover_stretches

#: Runs on different cells share nothing, and are done in groups of about this many training sets.
_GROUP = 256
#: The bytes of X from which groups are smaller, since each labelling keeps its own moments.
_LARGE = 8 << 20


def tune(engine: Engine, runs: Sequence[Splits], *, fold_paths: bool = True) -> list[list[Tuned]]:
    """For each of `runs`, the outcome for each target.

    Without `fold_paths`, a model that is tuned on only some rows keeps no path but its own λ.
    """
    by_labelling: dict[bytes, list[int]] = {}
    for at, splits in enumerate(runs):
        by_labelling.setdefault(splits.labelling, []).append(at)
    if len(by_labelling) > 1:
        paths = len(engine.options.candidates.paths) * engine.data.response.targets
        each = sum(len(runs[same[0]]) + 2 for same in by_labelling.values())
        engine.progress.expect(paths * each)
    large = engine.source.fixed is not None and engine.source.fixed.size > _LARGE
    limit = 4 * engine.options.threads if large else _GROUP
    outcomes: dict[int, list[Tuned]] = {}
    sets: TrainingSets = {}
    group: dict[int, Run] = {}
    for count, same in enumerate(by_labelling.values(), start=1):
        group.update((at, Run(runs[at], sets)) for at in same)
        if len(sets) >= limit or count == len(by_labelling):
            tuned = _tune_together(engine, list(group.values()), list(sets.values()), fold_paths)
            outcomes.update(zip(group, tuned, strict=True))
            engine.source.forget()
            sets, group = {}, {}
    return [outcomes[at] for at in range(len(runs))]


def _tune_together(
    engine: Engine, runs: list[Run], sets: list[TrainingSet], fold_paths: bool
) -> list[list[Tuned]]:
    options = engine.options
    if options.tunes:
        for run in runs:
            # Only ridge can be refitted without its path, to the same bits.
            needed = not options.candidates.only_ridge
            run.whole.keep |= needed or wants_path(options, run, fold_paths)
        begin_paths(engine, runs, sets)
        _grow_paths(engine, runs)
    by_target = [choose(engine, runs, target) for target in range(engine.data.response.targets)]
    return refit(engine, list(zip(*by_target, strict=True)), fold_paths)


def _grow_paths(engine: Engine, runs: Sequence[Run]) -> None:
    """Settles each run's stretches of the lattice, from its held-out deviance."""
    options, separable = engine.options, engine.data.family.separable
    growing = [(run, key) for run in runs for key in run.stretches]
    while growing:
        cover_stretches(engine, growing)
        descending = [(run, key) for run, key in growing if run.stretches[key].ahead]
        growing = [
            (run, key)
            for run, key in growing
            if not run.stretches[key].ahead
            and run.stretches[key].grow(
                run.scores(key)[:, : len(options.candidates.relax)], run.weights(options), separable
            )
        ]
        for (run, key), stops in zip(descending, past_saving(engine, descending), strict=True):
            if not stops:
                run.stretches[key].descend()
                growing.append((run, key))


def solve_path(engine: Engine) -> tuple[Path, list[str]]:
    """The path on all rows for the one setting, and the columns that had no finite optimum.

    The automatic grid covers 4 decades if n > p.
    """
    candidates, run = engine.options.candidates, Run(Splits.whole(engine.data.rows), {})
    run.whole.keep = True
    begin_paths(engine, [run], run.sets)
    ((key, solved),) = run.whole.paths.items()
    if (stretch := run.stretches.get(key)) and engine.data.rows > len(run.whole.description.center):
        stretch.deepen()
        cover_stretches(engine, [(run, key)])
    lambdas = run.lambdas(key, candidates.lambdas)
    path = make_path(engine, run.whole, solved, lambdas, candidates.relax[0], stretch)
    return path, solved.separated
