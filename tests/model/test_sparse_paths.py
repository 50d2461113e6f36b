"""A large path that is mostly zeros holds only the rest, which changes no bit of it."""

import pickle

import numpy as np
import pytest

from nestnet import LogisticNetCV
from nestnet._common import nonzeros
from tests.support.comparisons import assert_same_bits, bits


@pytest.mark.parametrize("index", [slice(None), slice(2, 3), slice(1, None, 2), np.arange(5) != 3])
def test_nonzeros_give_back_the_array(index):
    rng = np.random.default_rng(0)
    array = rng.normal(size=(5, 3, 30_000)) * (rng.random((5, 3, 30_000)) < 0.1) + 0.0
    array[0], array[4, 2, -1], array[2, 0, 0] = 0, -0.0, np.nan
    held = nonzeros.shrunk(array)
    assert held.nbytes < array.nbytes / 6
    assert bits(held[index]) == bits(array[index])


@pytest.mark.unhealthy
@pytest.mark.parametrize(
    "settings", [{}, {"relax": [0.5, 1]}, {"lambdas": [0.1, 0.05, 0.02]}], ids=str
)
def test_a_model_is_the_same_however_its_path_is_held(settings, monkeypatch):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(150, 400))
    y = (2 * X[:, :8] + rng.gumbel(size=(150, 8))).argmax(axis=1)
    plain = LogisticNetCV(cv=3, **settings).fit(X, y)
    monkeypatch.setattr(nonzeros, "_FEWEST_BYTES", 0)
    model = LogisticNetCV(cv=3, **settings).fit(X, y)
    assert model.path_._values.nbytes < plain.path_._values.nbytes / 3
    assert_same_bits(model, plain)
    assert bits(model.path_[1:].predict(X)) == bits(plain.path_[1:].predict(X))
    pickled = pickle.dumps(model)
    assert b"Nonzeros" not in pickled
    assert_same_bits(pickle.loads(pickled), plain)
