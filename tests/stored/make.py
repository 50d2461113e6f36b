"""A small sample of each model and result, stored with what it predicted when it was made.

The files beside this one are of format 1. They stand for those that users have already saved, and
are never written again. They hold NumPy arrays and no data frames.
"""

from pathlib import Path

import numpy as np

import nestnet
from nestnet import CoxNetCV, ElasticNetCV, LassoCV, LogisticNetCV, RidgeCV, TimeFolds

FOLDER = Path(__file__).parent
#: The rows that the samples are fitted on and predict. They do not depend on NumPy's generators.
X = np.sin(np.outer(np.arange(1, 41), [1.0, 2.3, 3.7, 5.9]))


def samples():
    """An instance of each class that users store, by its name."""
    y = X @ [2.0, -1.0, 0.5, 0.0] + 0.3 * np.cos(7.0 * np.arange(40))
    survival = np.column_stack([np.exp(-y), np.arange(40) % 4 > 0])
    small = {"lambdas": [0.3, 0.1, 0.03], "cv": 3}
    lasso, ridge = LassoCV(**small), RidgeCV(**small)
    made = [
        LassoCV(relax=[0.0, 1.0], **small).fit(X, y),
        RidgeCV(lambdas=[1.0, 0.1], cv=TimeFolds(2)).fit(X, y, time=np.arange(40)),
        ElasticNetCV(family="poisson", impute="mean", screen=3, **small).fit(X, np.exp(y).round()),
        LogisticNetCV(**small).fit(X, np.array(["low", "mid", "top"])[np.digitize(y, [-1, 1])]),
        CoxNetCV(**small).fit(X, survival),
        lasso.path(X, y),
        nestnet.nested_cv(lasso, X, y, cv=3, interval=0.9),
        nestnet.compare({"lasso": lasso, "ridge": ridge}, X, y, cv=2),
        nestnet.nested_cv_many(lasso, X, {"a": y, "b": y**2}, cv=2),
        nestnet.permutation_test(lasso, X, y, n_permutations=4, cv=2),
        nestnet.MultiTaskNetCV(**small).fit(X, np.column_stack([y, y**2])),
        nestnet.fit_many(lasso, X, {"a": y, "b": y**2}),
        nestnet.evaluate(LassoCV(**small).fit(X[:20], y[:20]), X[20:], y[20:]),
    ]
    return {type(sample).__name__: sample for sample in made}


def outputs(sample):
    """All that a sample predicts for X, as one vector."""
    if isinstance(sample, nestnet.PermutationTest):
        parts = [sample.p_value, outputs(sample.assessment)]
    elif isinstance(sample, nestnet.Comparison):
        parts = [outputs(sample[name]) for name in sample.ranking]
    elif isinstance(sample, nestnet.Assessments):
        parts = [outputs(result) for result in sample]
    elif isinstance(sample, nestnet.Assessment):
        folds = [fold.model.predict(X[fold.test]) for fold in sample.folds]
        parts = [sample.score, sample.predictions, outputs(sample.model), *folds]
    elif isinstance(sample, nestnet.Evaluation):
        parts = [sample.score, sample.predictions, outputs(sample.model)]
    elif isinstance(sample, nestnet.Models):
        parts = [sample.predict(X)]
    elif isinstance(sample, CoxNetCV):
        parts = [sample.predict(X), sample.predict_survival(X, [0.5, 2.0])]
    else:
        parts = [getattr(sample, "predict_proba", sample.predict)(X)]
    return np.concatenate([np.ravel(part) for part in parts])
