"""Chooses a run's threshold, on its inner held-out predictions at the chosen candidate."""

from collections.abc import Sequence
from copy import copy

import numpy as np

from nestnet._common.types import Floats, Positions
from nestnet._display.layout import number
from nestnet._engine.dispatch import Engine, predict_rows
from nestnet._families.decision import Cuts, class_mass, of_interest, probability_of
from nestnet._families.fold_scores import against_rest
from nestnet._families.pooling import row_weights
from nestnet._model.path import Path
from nestnet._tuning.choice import Choice
from nestnet._tuning.path_cache import PathCache
from nestnet._tuning.refit import Tuned, make_path
from nestnet._tuning.runs import solve_requests


def set_thresholds(engine: Engine, choices: Sequence[Choice], outcomes: Sequence[Tuned]) -> None:
    """Gives each outcome's model a threshold, and so too its model of the unpenalised columns."""
    wanted = [
        (choice, tuned, model)
        for choice, tuned in zip(choices, outcomes, strict=True)
        for model in (tuned.model.path, tuned.unpenalised)
        if model is not None
    ]
    inner = _inner_models(engine, [(choice, model.lambdas) for choice, _, model in wanted])
    for (choice, tuned, model), models in zip(wanted, inner, strict=True):
        threshold, fault = _choose(engine, model, choice.run.splits.tests(), models)
        if model is tuned.unpenalised:
            tuned.unpenalised_threshold = threshold
        else:
            tuned.model, tuned.threshold_fault = tuned.model._replace(threshold=threshold), fault


def _inner_models(engine: Engine, wanted: Sequence[tuple[Choice, Floats]]) -> list[list[Path]]:
    """Each fold's model at one λ. Tuning kept only scores, so they are solved again."""
    requests = {}
    for at, (choice, lambdas) in enumerate(wanted):
        for inner, _ in choice.run.folds:
            warm = inner.paths[choice.key].end if np.isfinite(lambdas[0]) else None
            request = inner.request(choice.key, lambdas, engine.options.tol, warm)
            requests[at, inner] = inner, choice.key, request
    models = {}
    for (at, inner), fit, answer in solve_requests(engine, requests, scored=False):
        # A copy, so that the sets do not all keep their matrices.
        described, (choice, lambdas) = copy(inner), wanted[at]
        described.note(answer)
        solved = PathCache(fit, described.features)
        models[at, inner] = make_path(engine, described, 0, solved, lambdas, choice.setting.relax)
    return [
        [models[at, inner] for inner, _ in choice.run.folds]
        for at, (choice, _) in enumerate(wanted)
    ]


def _choose(
    engine: Engine, model: Path, tests: Sequence[Positions], inner: Sequence[Path]
) -> tuple[float, str | None]:
    """The threshold for `model`, and what is wrong with it, if anything."""
    data, decision = engine.data, engine.options.decision
    rows, positive = np.concatenate(tests), decision.positive(data.response)
    weights = row_weights(data.weights, tests, engine.options.weighting)
    mass = class_mass(data.response, rows, weights)
    if not mass.any(axis=1).all():
        return 0.5, (
            "The rows held out in tuning have only one class, so no threshold could be chosen and "
            "0.5 is used. Use tuning folds that test both classes."
        )
    if model.values.any():
        jobs = [([each], test) for each, test in zip(inner, tests, strict=True)]
        eta = np.concatenate(predict_rows(engine, jobs), axis=-1)
    else:
        # Its folds' models would rank the rows, as it cannot.
        eta = np.full((1, 1, len(rows)), model.levels[0, 0])
    probability = probability_of(data.with_offset(rows, eta), positive)
    cuts = Cuts.of(probability, *against_rest(mass, of_interest(positive)))
    cut, met = cuts.best(decision)
    threshold, fault = float(cuts.thresholds(cut)[0]), None
    aim = f"a {decision.rule} of {decision.value:g} on the rows held out in tuning"
    if not met[0]:
        best = number(cuts.rates()[str(decision.rule)][0, cut[0]], 3)
        fault = f"No threshold gives {aim}. The nearest, {best}, is used. Lower the target."
    elif decision.rule != "youden" and cut[0] in (0, cuts.values.shape[1]):
        fault = (
            f"Only calling {'every' if cut[0] else 'no'} row positive gives {aim}, so the model "
            "predicts one label. Lower the target, or find better predictors."
        )
    return threshold, fault
