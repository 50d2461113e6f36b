"""Solves the chosen candidates to full accuracy, and makes finished models of them."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from nestnet._bridge import Coefficients, Description, Request
from nestnet._bridge.coefficients import intercepts_of, with_values
from nestnet._common.nonzeros import shrunk
from nestnet._common.stored import read_only
from nestnet._common.types import Codes, Floats
from nestnet._engine.dispatch import Engine, null_fits
from nestnet._families.classes import Classes
from nestnet._families.hazard import cut_points
from nestnet._families.multi_task import Responses
from nestnet._families.survival import Survival
from nestnet._folds.splits import Splits
from nestnet._inputs.candidates import Setting
from nestnet._inputs.encoding import Encoding
from nestnet._inputs.options import Options
from nestnet._model.curve import Curve
from nestnet._model.path import Model, Path, core_form, holds_mean, take_path
from nestnet._tuning.choice import Choice
from nestnet._tuning.grid import Stretch
from nestnet._tuning.path_cache import PathCache
from nestnet._tuning.runs import Run, TrainingSet, solve_requests

#: The accuracy of the models that users receive.
POLISH = 1e-8


@dataclass
class Tuned:
    """The outcome of one run for one target."""

    splits: Splits
    curve: Curve | None
    #: The chosen candidate's index on the curve, and all of it but λ.
    index: int
    setting: Setting
    model: Model
    #: The path that it was chosen from, or the model's alone if that was not kept.
    path: Path
    description: Description
    screened: Codes | None
    iterations: int
    #: The worst violation of any fit behind it, as a multiple of its limit.
    kkt_ratio: float
    #: The columns that had no finite optimum in some training set behind it.
    separated: tuple[str, ...]
    #: For a run on part of the rows, the model with only the unpenalised columns, if there are any.
    unpenalised: Path | None
    #: The penalised columns that the model uses, and whether `max_features` ended its grid.
    selected: int
    limited: bool
    #: The penalty factor of each encoded column, if they were learned or chosen from a list.
    factors: Floats | None
    #: For a threshold that is chosen: what is wrong with it, and that of `unpenalised`.
    threshold_fault: str | None = None
    unpenalised_threshold: float | None = None

    @property
    def thresholds(self) -> tuple[float, float, float]:
        """Those of the model, the baseline, and the model with only the unpenalised columns."""
        chosen, unpenalised = self.model.threshold, self.unpenalised_threshold
        return chosen, chosen, chosen if unpenalised is None else unpenalised

    def penalty_factors(self, options: Options) -> Floats | None:
        """The factor of each encoded column, or None if the model has no factors."""
        if self.factors is not None or options.penalty_factor is None:
            return self.factors
        return self.model.path.encoding.penalty_factors(options.penalty_factor)


def refit(engine: Engine, choices: Sequence[Choice]) -> list[Tuned]:
    """The outcome of each of `choices`."""
    wanted = {}
    for at, choice in enumerate(choices):
        if request := _polishing_request(engine.options, choice):
            wanted[at, "chosen"] = choice.run.whole, choice.key, request
        if request := _unpenalised_request(engine.options, choice):
            wanted[at, "unpenalised"] = choice.run.whole, choice.key, request
    solved = {}
    for (at, kind), fit, answer in solve_requests(engine, wanted, scored=False):
        (whole := choices[at].run.whole).note(answer)
        solved[at, kind] = PathCache(fit, whole.features)
    return [
        _outcome(engine, choice, solved.get((at, "chosen")), solved.get((at, "unpenalised")), null)
        for at, (choice, null) in enumerate(zip(choices, _baselines(engine, choices), strict=True))
    ]


def _baselines(engine: Engine, choices: Sequence[Choice]) -> list[Floats | None]:
    """For each choice, the intercepts of the model with no predictors, if they must be fitted."""
    data, options = engine.data, engine.options
    known = holds_mean(data.family, data.offset is not None, options.fit_intercept)
    if not choices or known or data.family.has_hazard or options.only_coefficients:
        return [None] * len(choices)
    sets = {choice.run: (choice.run.splits, choice.run.whole.left_out) for choice in choices}
    by_run = dict(zip(sets, null_fits(data, options, [*sets.values()]), strict=True))
    return [by_run[choice.run][choice.key.target] for choice in choices]


def _uses_refit(choice: Choice) -> bool:
    return choice.setting.relax not in (None, 1)


def _polishing_request(options: Options, choice: Choice) -> Request | None:
    """What solves the choice to full accuracy, unless its path has that already."""
    run, key, tol = choice.run, choice.key, min(options.tol, POLISH)
    warm = start = None
    if options.tunes:
        path, stretch = run.whole.paths[key], run.stretches.get(key)
        warm = path.end
        # Ridge starts afresh, so that its model is the same whether or not its path was kept.
        if key.setting.l1_ratio:
            if path.violation(stretch)[choice.position] <= tol and not _uses_refit(choice):
                return None
            penalised = None if choice.setting.relax is None else 1.0
            start = path.model(penalised, stretch, choice.position)
    return run.whole.request(key, choice.lambdas[choice.at], tol, warm, start)


def _unpenalised_request(options: Options, choice: Choice) -> Request | None:
    """What solves the model of the unpenalised columns, if there are any, and rows to test it."""
    whole = choice.run.whole
    factors = whole.learned[choice.key.target].values if whole.learned else options.penalty_factor
    if factors is None or not choice.run.splits.outside or options.only_coefficients:
        return None
    if 0 not in (factors.values() if isinstance(factors, dict) else factors.flat):
        return None
    return whole.request(choice.key, np.array([np.inf]), options.tol)


def _outcome(
    engine: Engine,
    choice: Choice,
    polished: PathCache | None,
    unpenalised: PathCache | None,
    null: Floats | None,
) -> Tuned:
    options, run, key = engine.options, choice.run, choice.key
    stretch, iterations, kkt_ratio, behind = run.stretches.get(key), 0, 1.0, []

    def finished(solved: PathCache, lambdas: Floats, stretch: Stretch | None = None) -> Path:
        relax = choice.setting.relax
        return make_path(engine, run.whole, key.target, solved, lambdas, relax, stretch)

    if options.tunes:
        behind = [each.paths[key] for each in run.sets]
        iterations = behind[0].iterations(stretch)
        for rival, rival_key in choice.among:
            kkt_ratio = max(kkt_ratio, rival.worst(rival_key, options.tol) / options.tol)
    if polished is None:
        path = finished(behind[0], choice.lambdas, stretch)
        chosen, selected = take_path(path, choice.at), behind[0].selected(stretch)[choice.position]
    else:
        chosen, selected = finished(polished, choice.lambdas[choice.at]), polished.selected()[0]
        path = finished(behind[0], choice.lambdas, stretch) if run.keeps_path else chosen
        iterations += polished.iterations()
        kkt_ratio = max(kkt_ratio, polished.worst / min(options.tol, POLISH))
        behind.insert(0, polished)
    separated = [name for each in behind for name in each.separated]
    factors = None
    if run.whole.learned:
        factors = run.whole.learned[key.target].by_column()
        for first in (each.learned[key.target] for each in run.sets):
            kkt_ratio = max(kkt_ratio, first.kkt_ratio)
            separated += first.separated
    elif key.setting.penalty_factor_index is not None:
        factors = chosen.encoding.penalty_factors(options.penalty_factor)
    # The last refits of most wide paths separate. Only the chosen one is worth a warning.
    if polished is not None and _uses_refit(choice) and (columns := polished.separated_in_refit()):
        names = run.whole.features.encoding.feature_names()
        separated += [names[j] for j in columns]
    return Tuned(
        splits=run.splits,
        curve=choice.curve,
        index=choice.candidate,
        setting=choice.setting,
        model=Model(chosen) if options.only_coefficients else _model(engine, run, chosen, null),
        path=path if run.keeps_path else chosen,
        description=run.whole.description,
        screened=behind[0].screened,
        iterations=iterations,
        kkt_ratio=kkt_ratio,
        separated=tuple(dict.fromkeys(separated)),
        unpenalised=None if unpenalised is None else finished(unpenalised, np.array([np.inf])),
        selected=int(selected),
        limited=stretch is not None and stretch.limited,
        factors=factors,
    )


def _model(engine: Engine, run: Run, chosen: Path, null: Floats | None) -> Model:
    """Adds what prediction needs beside the coefficients, from the training rows alone."""
    data, splits = engine.data, run.splits
    if isinstance(data.response, Classes):
        classes = data.response.spelled_in(~splits.mask(splits.outside))
        decision = engine.options.decision
        positive, threshold = decision.positive(data.response), decision.value
        return Model(chosen, classes, null_intercepts=null, positive=positive, threshold=threshold)
    if isinstance(data.response, Responses):
        return Model(chosen, null_intercepts=null, responses=data.response.names)
    if not isinstance(data.response, Survival):
        return Model(chosen, null_intercepts=null)
    rows = data.weighted_rows(splits.rows_without(splits.outside))
    log_risks = run.whole.features.predict(core_form(chosen), rows, engine.options.threads)
    outcomes = data.outcomes()
    return Model(
        chosen,
        **data.response.hazard(outcomes, rows, log_risks)._asdict(),
        null_intercepts=np.zeros(1),
        null_log_hazard=data.response.hazard(outcomes, rows, np.zeros(len(rows))).log_hazard,
        risk_cuts=cut_points(data.predictions(rows, log_risks[0]), data.weight_of(rows)),
    )


def make_path(
    engine: Engine,
    training: TrainingSet,
    target: int,
    solved: PathCache,
    lambdas: Floats,
    relax: float | None,
    stretch: Stretch | None = None,
) -> Path:
    models = solved.models(relax, stretch)
    if (bounds := training.features.settings["bounds"]) is not None and models.basis is None:
        # Standardizing and back can carry a coefficient past its bound by a rounding error.
        models = with_values(models, models.levels, models.values.clip(*bounds[models.columns].T))
    if engine.data.family.centres_intercepts and engine.options.fit_intercept:
        # The intercepts are made to sum to 0. That of a class which the training set lacks is −∞.
        shift = intercepts_of(models)[:, np.isfinite(models.levels[0])].mean(axis=1, keepdims=True)
        models = with_values(models, models.levels - shift, models.values)
    columns = training.encoding(target), training.description
    return as_path(engine, models, lambdas, solved.violation(stretch), *columns)


def as_path(
    engine: Engine,
    models: Coefficients,
    lambdas: Floats,
    violation: Floats,
    encoding: Encoding,
    description: Description,
) -> Path:
    data = engine.data
    path = Path(
        lambdas=lambdas,
        violation=violation,
        family=data.family.name,
        encoding=encoding,
        uses_offset=data.offset is not None,
        columns=models.columns,
        center=models.center,
        fill=models.fill if engine.options.impute is None else description.fill[models.columns],
        levels=models.levels,
        _values=shrunk(models.values),
        _basis=models.basis,
        _outputs=data.response.output_names,
    )
    return read_only(path)
