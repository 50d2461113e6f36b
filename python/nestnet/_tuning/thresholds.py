"""Chooses a run's threshold, on its inner held-out predictions at the chosen candidate."""

from collections.abc import Sequence
from copy import copy
from dataclasses import replace
from itertools import chain

import numpy as np

from nestnet._bridge import Request
from nestnet._common.types import Floats, Positions
from nestnet._display.layout import number
from nestnet._engine.dispatch import Engine, solve
from nestnet._engine.predict import predict_rows
from nestnet._engine.requests import Job
from nestnet._families.cuts import Cuts
from nestnet._families.decision import class_mass, of_interest, probability_of
from nestnet._families.fold_scores import against_rest
from nestnet._model.path import Path
from nestnet._tuning.choice import Choice
from nestnet._tuning.path_cache import PathCache
from nestnet._tuning.refit import Tuned, make_path
from nestnet._tuning.runs import TrainingSet


def with_thresholds(
    engine: Engine, choices: Sequence[Sequence[Choice]], outcomes: Sequence[Sequence[Tuned]]
) -> list[list[Tuned]]:
    """The outcomes, with a threshold for each model and for each with only unpenalised columns."""
    wanted = [
        (choice, model)
        for choice, tuned in zip(chain(*choices), chain(*outcomes), strict=True)
        for model in (tuned.model.path, tuned.unpenalised)
        if model is not None
    ]
    inner = _inner_models(engine, [(choice, model.lambdas) for choice, model in wanted])
    found = (
        _choose(engine, model, choice.run.splits.tests(), models)
        for (choice, model), models in zip(wanted, inner, strict=True)
    )

    def completed(tuned: Tuned) -> Tuned:
        threshold, fault = next(found)
        return replace(
            tuned,
            model=tuned.model._replace(threshold=threshold),
            threshold_fault=fault,
            unpenalised_threshold=None if tuned.unpenalised is None else next(found)[0],
        )

    return [[*map(completed, of_run)] for of_run in outcomes]


def _inner_models(engine: Engine, wanted: Sequence[tuple[Choice, Floats]]) -> list[list[Path]]:
    """Each fold's model at one λ. Tuning kept only scores, so they are solved again."""
    asked: dict[TrainingSet, dict[int, Request]] = {}
    for at, (choice, lambdas) in enumerate(wanted):
        for inner, _ in choice.run.folds:
            warm = inner.paths[choice.key].end if np.isfinite(lambdas[0]) else None
            request = inner.request(choice.key, lambdas, engine.options.tol, warm)
            asked.setdefault(inner, {})[at] = request
    jobs = [
        Job(
            each.splits,
            each.left_out,
            (),
            [wanted[at][0].key for at in own],
            [*own.values()],
            True,
            True,
        )
        for each, own in asked.items()
    ]
    models = {}
    for (each, own), answer in zip(asked.items(), solve(engine, jobs), strict=True):
        # A copy, so that the sets do not all keep their matrices.
        described = copy(each)
        described.note(answer)
        for at, fit in zip(own, answer.fits, strict=True):
            (choice, lambdas), solved = wanted[at], PathCache(fit, answer.features)
            relax = choice.setting.relax
            models[at, each] = make_path(engine, described, 0, solved, lambdas, relax, None)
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
    weights = [data.weight_of(test) for test in tests]
    if engine.options.weighting == "fold":
        weights = [part / (part.sum() or 1.0) for part in weights]
    mass = class_mass(data.response, rows, np.concatenate(weights))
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
