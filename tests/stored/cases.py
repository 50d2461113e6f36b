"""Stored samples of the options that shape a model: categories, offsets, steps, groups and classes.

`python -m tests.stored.cases` writes them, and the samples of `make.py`, to the folder of today's
pickle format. A folder that exists stands for files that users have saved, and is never written
again.
"""

import pickle

import numpy as np
import pandas as pd
from sklearn.metrics import median_absolute_error
from sklearn.preprocessing import StandardScaler

import nestnet
from nestnet import (
    CoxNetCV,
    ElasticNetCV,
    LassoCV,
    LogisticNetCV,
    MultiTaskNetCV,
    RidgeCV,
    nested_cv,
)
from nestnet._common.stored import FORMAT
from tests.stored import make

#: The rows that the samples are fitted on and predict. They do not depend on NumPy's generators.
ROWS = np.arange(60)
X = np.sin(np.outer(ROWS + 1, [1.0, 2.3, 3.7, 5.9]))
WIDE = np.sin(np.outer(ROWS + 1, np.sqrt(np.arange(2, 82))))
FRAME = pd.DataFrame(
    {
        "age": np.where(ROWS % 11 == 0, np.nan, X[:, 0]),
        "site": np.resize(["north", "south", "east", None, "north"], 60),
        "dose": X[:, 1],
        "smoker": pd.Categorical(np.resize(["yes", "no", "no"], 60), ["yes", "no"]),
    }
)
#: Levels that differ only in their spaces or their case.
UNTIDY = pd.DataFrame({"dose": X[:, 1], "site": np.resize(["north", "north ", "North"], 60)})
OFFSET = 0.2 * np.cos(3.0 * ROWS)
WEIGHTS = 1.0 + ROWS % 3
GROUPS = np.array(list("ABCDEFGHIJKL"))[ROWS // 5]

#: The same calls, as they are fitted and with their alleles swapped.
CALLS, SWAPPED = (
    nestnet.Genotypes.from_array(calls, variants=list("abcd"), alleles=[pair] * 4)
    for calls, pair in [(1 + X.round(), ("A", "G")), (1 - X.round(), ("G", "A"))]
)

#: What each sample predicts from, if that is not X alone.
INPUTS = {
    "categories": (FRAME, None),
    "categories_nested": (FRAME, None),
    "categories_path": (FRAME, None),
    "untidy_levels": (UNTIDY, None),
    "offset": (X, OFFSET),
    "cox_offset_weights": (X, OFFSET),
    "wide_ridge": (WIDE, None),
    "genotypes": (SWAPPED, None),
}


def samples():
    signal = X @ [2.0, -1.0, 0.5, 0.0] + 0.3 * np.cos(7.0 * ROWS)
    y = signal + 1.5 * (ROWS % 5 == 1) - (ROWS % 3 == 0)
    two = np.where(signal + np.cos(5.0 * ROWS) > 0, "case", "control")
    three = np.array(["low", "mid", "top"])[np.digitize(signal, [-1, 1])]
    survival = np.column_stack([np.ceil(4 * np.exp(-signal)), ROWS % 4 > 0])
    small = {"lambdas": [0.3, 0.1, 0.03], "cv": 3}
    both = np.column_stack([y, np.where(ROWS % 7, signal, np.nan)])
    forced = LassoCV(impute="median", penalty_factor={"smoker": 0}, **small)
    return {
        "categories": LassoCV(impute="median", **small).fit(FRAME, y),
        "categories_nested": nested_cv(forced, FRAME, y, cv=3),
        "categories_path": RidgeCV(impute="mean", **small).path(FRAME, y),
        "untidy_levels": LassoCV(**small).fit(
            UNTIDY.astype({"site": "category"}), signal + ROWS % 3
        ),
        "offset": LassoCV(family="poisson", **small).fit(X, np.exp(signal).round(), offset=OFFSET),
        "cox_offset_weights": CoxNetCV(**small).fit(X, survival, WEIGHTS, offset=OFFSET),
        "cox_strata_nested": nested_cv(
            CoxNetCV(**small), X, survival, strata=GROUPS < "G", cv=3, horizons=[3]
        ),
        "multi_task_groups": MultiTaskNetCV(feature_groups={"pair": [0, 1]}, **small).fit(
            X, np.column_stack([signal, y])
        ),
        "preprocess": ElasticNetCV(preprocess=StandardScaler(), **small).fit(X, y),
        "preprocess_nested": nested_cv(LassoCV(preprocess=StandardScaler(), **small), X, y, cv=2),
        "groups_weights": nested_cv(
            LassoCV(lambdas=small["lambdas"]), X, y, cv=4, groups=GROUPS, sample_weight=WEIGHTS
        ),
        "two_classes": LogisticNetCV(class_weight="balanced", **small).fit(X, two),
        "two_classes_nested": nested_cv(LogisticNetCV(**small), X, two, cv=3, groups=GROUPS),
        "threshold": LogisticNetCV(pos_label="case", threshold="youden", **small).fit(X, two),
        "own_score": LassoCV(scoring=nestnet.Score(median_absolute_error, False), **small).fit(
            X, y
        ),
        "absent_class": LogisticNetCV(**small).fit(X, three, 1.0 * (three != "mid")),
        "evaluation": nestnet.evaluate(
            CoxNetCV(**small).fit(X, survival),
            X,
            survival,
            groups=GROUPS,
            horizons=3,
            resamples=100,
        ),
        "genotypes": LassoCV(**small).fit(CALLS, y),
        "wide_ridge": RidgeCV(lambdas=[10.0, 1.0, 0.1], cv=3).fit(WIDE, y),
        "many_lassos": nestnet.fit_many(LassoCV(**small), X, both, columns=[[0, 1], slice(1, 4)]),
        "many_ridges": nestnet.fit_many(RidgeCV(**small), X, both),
        "many_remade": nestnet.nested_cv_many(RidgeCV(lambdas=0.1), X, both, cv=3),
    }


ATTRIBUTES = (
    *("coef_", "lambda_", "l1_ratio_", "center_", "scale_", "n_iter_", "n_features_in_"),
    *("feature_names_", "feature_names_in_", "classes_", "fill_", "event_times_", "log_hazard_"),
)


def predicted(model, inputs):
    """What an estimator predicts, as flat lists by method."""
    data, offset = inputs
    found = {"predict": model.predict(data, offset)}
    if isinstance(model, LogisticNetCV):
        found["predict_proba"] = model.predict_proba(data, offset)
    if isinstance(model, CoxNetCV):
        strata = GROUPS < "G" if hasattr(model, "strata_") else None
        found["predict_survival"] = model.predict_survival(data, [1.0, 6.0], offset, strata=strata)
    return {name: np.ravel(value).tolist() for name, value in found.items()}


def contents(sample, inputs):
    """What a sample holds and predicts, as flat lists by name."""
    data, offset = inputs
    if isinstance(sample, nestnet.Assessment):
        names = ("score", "repeat_scores", "tuning_score", "predictions", "y")
        found = {name: getattr(sample, name) for name in names}
        found |= {f"baseline.{name}": value for name, value in sample.baseline.items()}
        found |= {f"frequency.{name}": value for name, value in sample.selection_frequency.items()}
        found |= {f"model.{name}": value for name, value in contents(sample.model, inputs).items()}
        for k, fold in enumerate(sample.folds):
            found |= {f"{k}.{name}": value for name, value in contents(fold.model, inputs).items()}
            found |= {f"{k}.train": fold.train, f"{k}.score": fold.score}
    elif isinstance(sample, nestnet.Evaluation):
        found = {name: getattr(sample, name) for name in ("predictions", "risk_cuts", "groups")}
        found |= {name: [sample.baseline[name], *ends] for name, ends in sample.intervals.items()}
        found |= {"scores": list(sample.scores.values())}
    elif isinstance(sample, nestnet.Assessments):
        found = {"predictions": sample.predictions, **sample.scores, "score": sample[1].score}
        found |= {f"model.{name}": value for name, value in contents(sample.model, inputs).items()}
    elif isinstance(sample, nestnet.Models):
        found = {name: getattr(sample, name) for name in ("lambda_", "intercept_", "tuning_score")}
        found["coef"] = [model.coef_ for model in sample]
        found["predict"] = sample.predict(data, offset)
    elif isinstance(sample, nestnet.Path):
        found = {name: getattr(sample, name) for name in ("lambdas", "coef", "values", "violation")}
        found["predict"] = sample.predict(data, offset)
    else:
        found = {name: getattr(sample, name) for name in ATTRIBUTES if hasattr(sample, name)}
        found |= {f"path.{name}": value for name, value in contents(sample.path_, inputs).items()}
        found |= {"curve": sample.curve_.fold_scores, "last_fold": sample.folds_[-1][1]}
        found |= predicted(sample, inputs)
    return {name: np.ravel(value).tolist() for name, value in found.items()}


if __name__ == "__main__":
    folder = make.FOLDER / f"format-{FORMAT}"
    folder.mkdir()
    (folder / "classes").mkdir()
    for name, sample in make.samples().items():
        stored = (sample, make.outputs(sample))
        (folder / "classes" / f"{name}.pickle").write_bytes(pickle.dumps(stored, protocol=4))
    for name, sample in samples().items():
        stored = (sample, contents(sample, INPUTS.get(name, (X, None))))
        (folder / f"{name}.pickle").write_bytes(pickle.dumps(stored, protocol=4))
