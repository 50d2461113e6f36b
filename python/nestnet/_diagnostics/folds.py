"""Checks of how the rows were split."""

import numbers
from collections.abc import Sequence
from typing import Any

import numpy as np

from nestnet._diagnostics.diagnostic import Diagnostic, findings
from nestnet._diagnostics.levels import unseen_level, untrained
from nestnet._display.layout import counted
from nestnet._engine.dispatch import Engine
from nestnet._families.classes import Classes, Trials
from nestnet._families.metrics import Metric
from nestnet._families.pooling import effective_count
from nestnet._folds import supplied
from nestnet._folds.plan import Plan
from nestnet._folds.policy import DEFAULT_FOLDS, Policy
from nestnet._folds.splits import Splits
from nestnet._inputs.data import Data
from nestnet._inputs.options import Options

#: With fewer groups than this, a score says little about new ones.
_FEW_GROUPS = 5


def check_tuning_folds(data: Data, options: Options, splits: Splits) -> list[Diagnostic]:
    """What the folds of a fit show."""
    return findings(
        few_groups=few_groups(data, options.cv),
        tuning_split=tuning_split(Policy.of_data(data), options.cv, [splits]),
        missing_class=missing_class(data, [splits], options.scoring),
    )


def check_plan(engine: Engine, plan: Plan, unseen: dict[str, str | None]) -> list[Diagnostic]:
    """What both levels of a nested run's folds show. `unseen` is as for `unseen_level`."""
    data, options, runs = engine.data, engine.options, plan.runs
    return findings(
        few_groups=few_groups(data, plan.asked),
        uneven_coverage=uneven_coverage(plan.policy, plan.outer[0]),
        tuning_split=tuning_split(plan.policy, options.cv, runs)
        or split_parts(plan, options, runs),
        missing_class=missing_class(data, plan.outer + runs, options.scoring),
        unseen_level=unseen_level(engine, plan.outer[0], unseen),
    )


def few_groups(data: Data, cv: Any) -> str | None:
    if data.groups is None:
        return None
    cv = DEFAULT_FOLDS if cv is None else cv
    asked = int(cv) if isinstance(cv, numbers.Integral) else 0
    weights = data.weight_of(np.arange(data.rows))
    count = int(np.count_nonzero(np.bincount(data.groups, weights)))
    effective = round(effective_count(data.groups, weights))
    if effective >= max(asked, _FEW_GROUPS):
        return None
    source = f"only {counted(count, 'group')}"
    if effective < count:
        source = f"{count:,} groups of such uneven weight that they count as {effective:,}"
    return (
        f"The rows come from {source}, so the score rests on that few independent units. Expect "
        "it to change with new groups, and collect more if you can."
    )


def tuning_split(policy: Policy, cv: Any, tuning: Sequence[Splits]) -> str | None:
    """The folds of a model's `cv` separate a group, or train on the future."""
    for splits in () if cv is None or isinstance(cv, numbers.Integral) else tuning:
        if flaw := supplied.find_flaw(splits, policy.groups, policy.time):
            return (
                f"A tuning split {flaw}, so the penalty may be too weak. Leave the model's cv as "
                "None, or give a count, to get folds that respect groups and time."
            )
    return None


def split_parts(plan: Plan, options: Options, tuning: Sequence[Splits]) -> str | None:
    """Tuning separates rows that the outer folds keep together."""
    parts = plan.policy.parts
    if parts is None or plan.policy.runs or not options.tunes:
        return None
    if supplied.follows_policy(options.cv):
        if plan.policy.keeps_parts:
            return None
        return (
            "cv has only two parts, so each training set is a single part, which the tuning folds "
            "split. If rows of a part are alike, the penalty may be too weak. Give cv at least "
            "three parts; or, if the parts mean nothing, pass cv=2 or give the model its own folds."
        )
    # A splitter is blind to parts that the user named. Labels or pairs for tuning are as deliberate
    # as the outer ones.
    blind = plan.policy.keeps_parts and plan.names_parts and supplied.is_splitter(options.cv)
    if blind and any(supplied.separates(splits, parts - parts.min()) for splits in tuning):
        return (
            "A tuning split has rows of one outer fold on both sides. If those rows are alike, as "
            "in a group, the penalty may be too weak. Leave the model's cv as None, or give a "
            "count, to keep them together."
        )
    return None


def uneven_coverage(policy: Policy, splits: Splits) -> str | None:
    """Time-ordered folds and a single split leave rows untested by design."""
    tested = [cell for _, test in splits.pairs for cell in test]
    once = len(set(tested)) == len(tested)
    if once and (len(tested) == splits.cells or policy.time is not None or len(splits) == 1):
        return None
    counts = np.bincount(tested, minlength=splits.cells)[splits.labels]
    return (
        f"{(counts == 0).sum():,} rows are never held out and {(counts > 1).sum():,} more than "
        "once, so the score weighs rows unevenly. Use folds that partition the rows, with repeats "
        "for more splits, or pass time= if the rows are ordered."
    )


def missing_class(data: Data, every: Sequence[Splits], scoring: Metric) -> str | None:
    """A training set lacks a class, or a fold has one class alone and so no AUC."""
    if not isinstance(response := data.response, Classes) or isinstance(response, Trials):
        return None
    labelling = None
    for splits in every:
        if splits.labelling != labelling:
            labelling = splits.labelling
            tally = splits.tally(response.codes, len(response.classes), data.weights)
            cells = np.count_nonzero(tally, axis=0)
            fewest = int(cells[cells > 0].min())
            mixed = not scoring.pairwise or np.count_nonzero(tally, axis=1).min() > 1
        for left_out, test in splits.pairs:
            # A class that is in more cells than are left out must be in training.
            if fewest <= len(left_out) and (absent := untrained(tally, left_out)).any():
                effect = "a training set, whose model gives it probability 0"
            elif not mixed and np.count_nonzero(held_out := tally[list(test)].sum(axis=0)) == 1:
                absent = held_out == 0
                effect = "a held-out fold, which has no AUC and is skipped"
            else:
                continue
            k = absent.argmax()
            rows = tally[:, k].sum()
            return (
                f"Class {response.classes.tolist()[k]!r}, with {counted(rows, 'row')}, is "
                f"absent from {effect}. Use folds that spread it, merge rare classes, or collect "
                "more rows."
            )
    return None
