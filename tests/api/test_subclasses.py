"""A nested run refuses a subclass whose methods it would not call."""

from dataclasses import dataclass

import pytest

from nestnet import (
    LassoCV,
    LogisticNetCV,
    PenalisedCV,
    compare,
    nested_cv,
    nested_cv_many,
    permutation_test,
)
from tests.support.problems import simulate

PROBLEM = simulate("binomial")
CALLS = [
    nested_cv,
    permutation_test,
    lambda model, X, y: nested_cv_many(model, X, y[:, None]),
    lambda model, X, y: compare({"plain": LogisticNetCV(), "other": model}, X, y),
]


@pytest.mark.parametrize("call", CALLS)
@pytest.mark.parametrize("method", ["fit", "predict", "predict_proba", "decision_function"])
def test_an_overridden_method_is_refused_even_from_a_mixin(call, method):
    mixin = type("Mixin", (), {method: lambda *_: None})
    with pytest.raises(TypeError, match=f"Custom that overrides {method}\\."):
        call(type("Custom", (mixin, LogisticNetCV), {})(), PROBLEM.X, PROBLEM.y)


def test_a_subclass_that_only_changes_defaults_is_assessed():
    @dataclass(kw_only=True, eq=False, repr=False)
    class Cautious(LassoCV):
        rule: str = "1se"

    ours, plain = (nested_cv(m, PROBLEM.X, PROBLEM.y) for m in (Cautious(), LassoCV(rule="1se")))
    assert ours.score == plain.score


def test_an_override_is_found_behind_an_estimator_among_the_bases():
    class Logged(PenalisedCV):
        def fit(self, X, y):
            return super().fit(X, y)

    with pytest.raises(TypeError, match="overrides fit"):
        nested_cv(type("Custom", (LassoCV, Logged), {})(), PROBLEM.X, PROBLEM.y)
