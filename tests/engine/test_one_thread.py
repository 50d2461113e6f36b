"""The user's code gives the same bits whatever the threads of BLAS, here or on a worker."""

import threading

import numpy as np
import pytest
from sklearn.decomposition import PCA
from sklearn.feature_selection import SelectFromModel
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler
from sklearn.svm import LinearSVR
from threadpoolctl import threadpool_info, threadpool_limits

from nestnet import LassoCV, nested_cv
from nestnet._engine import features
from nestnet._inputs import transformers
from tests.api.test_spread import assert_same_run

X = np.random.default_rng(0).normal(size=(300, 150))
Y = X[:, :40].sum(axis=1)
SETTINGS = {"lambdas": [0.3, 0.1], "cv": 3}


def counts():
    return {library["num_threads"] for library in threadpool_info()}


@pytest.mark.parametrize("slow", [0.0, np.inf], ids=["side by side", "in turn"])
def test_pca_has_the_same_bits_at_any_number_of_threads(monkeypatch, slow):
    monkeypatch.setattr(features, "_SLOW_SECONDS", slow)
    results = []
    for threads in (1, 2):
        model = LassoCV(**SETTINGS, preprocess=PCA(20, svd_solver="full"), n_threads=threads)
        with threadpool_limits(threads):
            results.append(nested_cv(model, X, Y, cv=3))
            assert counts() == {threads}
    assert_same_run(*results)


def test_the_users_functions_run_in_the_calling_thread_with_one_for_blas(monkeypatch):
    monkeypatch.setattr(features, "_SLOW_SECONDS", 0.0)
    seen = set()

    def note(value):
        seen.add((threading.get_ident(), *counts()))
        return value

    model = LassoCV(
        **SETTINGS,
        preprocess=FunctionTransformer(note),
        scoring=lambda y, predicted: note(np.abs(y - predicted)),
        penalty_factor=lambda X, _: note(X.std(axis=0)),
        n_threads=2,
    )
    with threadpool_limits(2):
        model.fit(X, Y).predict(X)
    assert seen == {(threading.get_ident(), 1)}


def test_a_model_that_shares_its_generator_is_not_fitted_side_by_side():
    assert transformers.is_thread_safe(make_pipeline(StandardScaler(), PCA()))
    assert not transformers.is_thread_safe(make_pipeline(SelectFromModel(LinearSVR()), PCA()))
