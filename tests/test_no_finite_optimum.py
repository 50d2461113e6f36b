"""Unpenalised refits whose optimum is at infinity still meet their accuracy, at a finite point."""

import numpy as np
import pytest

from nestnet import CoxNetCV, ElasticNetCV, LogisticNetCV


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("family", ["poisson", "multinomial", "cox"])
def test_rare_indicators_do_not_send_a_relaxed_fit_astray(family, seed):
    rng = np.random.default_rng(seed)
    X = (rng.random((60, 150)) < 0.05).astype(float)
    eta = X[:, :5] @ rng.normal(scale=2, size=5)
    model, y = {
        "poisson": (ElasticNetCV(family="poisson"), rng.poisson(np.exp(eta))),
        "multinomial": (LogisticNetCV(), np.digitize(eta + rng.logistic(size=60), [-1, 1])),
        "cox": (CoxNetCV(), np.c_[rng.exponential(np.exp(-eta)), rng.random(60) < 0.7]),
    }[family]
    path = model.set_params(relax=0.0).path(X, y)
    assert path.violation.max() <= model.tol
    assert 5 < np.abs(path.coef).max() < 1e5
