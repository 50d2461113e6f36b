"""The steps of tuning: learn the factors, solve the paths, grow the grid, choose, and refit."""

from collections.abc import Sequence
from dataclasses import replace

from nestnet._engine.dispatch import Engine
from nestnet._engine.requests import PathKey
from nestnet._folds.plan import splits_within
from nestnet._folds.policy import Policy
from nestnet._folds.splits import Splits
from nestnet._model.path import Path
from nestnet._tuning.choice import choose
from nestnet._tuning.early_stop import may_stop
from nestnet._tuning.factors import adapted, call_factor_function
from nestnet._tuning.refit import Tuned, make_path, refit
from nestnet._tuning.runs import (
    Run,
    TrainingSet,
    TrainingSets,
    begin_paths,
    cover_stretches,
    too_many_columns,
)
from nestnet._tuning.thresholds import set_thresholds

#: Runs on different cells share nothing, and are done in groups of about this many training sets.
_GROUP = 256
#: The bytes of X from which groups are smaller, since each labelling keeps its own moments.
_LARGE = 8 << 20


def tune(
    engine: Engine,
    runs: Sequence[Splits],
    *,
    fold_paths: bool = True,
    policy: Policy | None = None,
    forget: bool = True,
) -> list[list[Tuned]]:
    """For each of `runs`, the outcome for each target.

    Without `fold_paths`, a model that is tuned on only some rows keeps no path but its own λ.
    `policy` is that of the outer folds, if there are any. Without `forget`, what is known of the
    cells of a lone labelling is kept for the next call.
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
    engines = [engine.under(options) for options in engine.options.variants] or [engine]
    outcomes: dict[int, list[Tuned]] = {}
    sets: list[TrainingSets] = [{} for _ in engines]
    group: dict[int, list[Run]] = {}
    for count, same in enumerate(by_labelling.values(), start=1):
        for at in same:
            keeps_path = engine.options.tunes and (fold_paths or not runs[at].outside)
            group[at] = [Run(runs[at], known, keeps_path) for known in sets]
        if len(sets[0]) >= limit or count == len(by_labelling):
            for k, variant in enumerate(engines):
                of_variant = [rivals[k] for rivals in group.values()]
                _solve_runs(variant, of_variant, [*sets[k].values()], policy)
                if large and len(engines) > 1:
                    variant.source.forget()
            outcomes.update(zip(group, _finish(engine, engines, [*group.values()]), strict=True))
            for variant in engines if forget or len(by_labelling) > 1 else ():
                variant.source.forget()
            sets, group = [{} for _ in engines], {}
    return [outcomes[at] for at in range(len(runs))]


def _solve_runs(
    engine: Engine, runs: list[Run], sets: list[TrainingSet], policy: Policy | None
) -> None:
    """Does all that comes before the choice, for one variant of the model."""
    options = engine.options
    if options.adaptive:
        _learn_adaptive_factors(engine, runs, sets, policy or Policy.of_data(engine.data))
    elif options.factor_function is not None:
        call_factor_function(engine, sets)
    if options.tunes:
        for run in runs:
            # Only ridge can be refitted without its path, to the same bits.
            run.whole.keep |= run.keeps_path or not options.candidates.only_ridge
        begin_paths(engine, runs, sets)
        _grow_paths(engine, runs)


def _learn_adaptive_factors(
    engine: Engine, runs: list[Run], sets: list[TrainingSet], policy: Policy
) -> None:
    """Tunes a first fit on each of `sets`. A run's own rows are tuned by its own folds."""
    data, options, given = engine.data, engine.options, {run.whole: run.splits for run in runs}
    splits = [
        given[each]
        if each in given
        else splits_within(data, options, policy, each.splits, each.left_out)
        for each in sets
    ]
    plain = engine.under(replace(options, adaptive=False, only_coefficients=True))
    # The output of `preprocess` covers only the rows that its first use tested.
    tuned = tune(plain, splits, fold_paths=False, forget=data.table is None)
    for each, firsts in zip(sets, tuned, strict=True):
        each.learned = [adapted(options, first) for first in firsts]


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
            if not (run.stretches[key].ahead or run.stretches[key].settled)
            and run.stretches[key].grow(
                run.scores(key)[:, : len(options.candidates.relax)], run.weights(options), separable
            )
        ]
        for (run, key), stops in zip(descending, may_stop(engine, descending), strict=True):
            if not stops:
                run.stretches[key].descend()
                growing.append((run, key))
            elif run.stretches[key].ridge:
                # It may still have to grow upwards.
                run.stretches[key].ahead = 0
                growing.append((run, key))


def _finish(
    engine: Engine, variants: Sequence[Engine], rivals: list[list[Run]]
) -> list[list[Tuned]]:
    """Chooses among each of `rivals`, which has a run for each of `variants`, and refits."""
    targets = range(engine.data.response.targets)
    choices = [[choose(engine, runs, target) for target in targets] for runs in rivals]
    refitted: dict[tuple[Run, PathKey], Tuned] = {}
    for k, variant in enumerate(variants):
        pairs = zip(rivals, choices, strict=True)
        won = [choice for runs, of_run in pairs for choice in of_run if choice.run is runs[k]]
        finished = refit(variant, won)
        if engine.options.decision.rule is not None and not engine.options.only_coefficients:
            set_thresholds(variant, won, finished)
        refitted |= {(c.run, c.key): tuned for c, tuned in zip(won, finished, strict=True)}
    outcomes = [[refitted[choice.run, choice.key] for choice in of_run] for of_run in choices]
    if (most := engine.options.max_features) is None:
        return outcomes
    # A column on the verge of entering may come in once the choice is solved to full accuracy.
    for at, of_run in enumerate(choices):
        over = [c for c, tuned in zip(of_run, outcomes[at], strict=True) if tuned.selected > most]
        if over and not engine.options.tunes:
            raise too_many_columns(most)
        for choice in over:
            choice.run.stretches[choice.key].cut(choice.position)
        if over:
            (outcomes[at],) = _finish(engine, variants, [rivals[at]])
    return outcomes


def solve_path(engine: Engine) -> tuple[Path, list[str]]:
    """The path on all rows for the one setting, and the columns that had no finite optimum.

    The automatic grid covers 4 decades if n > p.
    """
    if engine.options.variants:
        engine = engine.under(engine.options.variants[0])
    options, run = engine.options, Run(Splits.whole(engine.data.rows), {})
    run.whole.keep = True
    if options.factor_function is not None:
        call_factor_function(engine, run.sets)
    begin_paths(engine, [run], run.sets)
    ((key, solved),) = run.whole.paths.items()
    if stretch := run.stretches.get(key):
        stretch.low -= stretch.ahead
        if engine.data.rows > len(run.whole.description.center):
            stretch.deepen()
        cover_stretches(engine, [(run, key)])
    if not len(lambdas := run.lambdas(key, options.candidates.lambdas)):
        raise too_many_columns(options.max_features)
    path = make_path(engine, run.whole, 0, solved, lambdas, options.candidates.relax[0], stretch)
    return path, solved.separated
