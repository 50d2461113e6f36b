"""Comparisons of fitted models and assessments, exact and approximate."""

import numpy as np
from numpy.testing import assert_allclose

LEARNED = (
    *("coef_", "intercept_", "lambda_", "l1_ratio_", "center_", "scale_", "n_iter_"),
    *("feature_names_", "fill_", "screen_", "screened_", "relax_", "penalty_factor_"),
    *("preprocess_index_", "penalty_factor_index_"),
)
PARTS = {
    "curve_": ("lambdas", "l1_ratios", "mean", "se", "fold_scores"),
    "path_": ("lambdas", "coef", "intercept", "violation"),
}


def bits(value):
    array = np.asarray(value)
    return (array.shape, array.tobytes()) if array.dtype.kind == "f" else array.tolist()


def codes(result):
    """The diagnostic codes of an assessment or a fitted model."""
    found = result.diagnostics_ if hasattr(result, "diagnostics_") else result.diagnostics
    return {diagnostic.code for diagnostic in found}


def listed(folds):
    """(train, test) pairs, or an assessment's folds, as lists that `==` can compare."""
    pairs = ((fold.train, fold.test) if hasattr(fold, "train") else fold for fold in folds)
    return [(np.asarray(train).tolist(), np.asarray(test).tolist()) for train, test in pairs]


def fingerprint(model):
    """Every bit that a model has learned, by name."""
    found = {name: bits(getattr(model, name)) for name in LEARNED if hasattr(model, name)}
    for part, names in PARTS.items():
        if (value := getattr(model, part)) is not None:
            found |= {f"{part}.{name}": bits(getattr(value, name)) for name in names}
    for name in ("null_intercepts", "null_log_hazard", "risk_cuts"):
        found[name] = bits(getattr(model._fitted, name))
    return found | {"folds_": listed(model.folds_ or ()), "diagnostics_": codes(model)}


def assert_same_bits(model, other):
    first, second = fingerprint(model), fingerprint(other)
    assert first.keys() == second.keys()
    assert [name for name in first if first[name] != second[name]] == []


def assert_close(actual, expected, tolerance=1e-6):
    """Equal shapes, and equal values relative to the largest expected one."""
    assert np.shape(actual) == np.shape(expected)
    assert np.all(np.isfinite(expected))
    assert_allclose(actual, expected, rtol=0, atol=tolerance * np.abs(expected).max())


def assert_same_model(model, other, tolerance=1e-5):
    assert np.any(other.coef_), "an empty model would make the comparison trivial"
    assert_close(model.lambda_, other.lambda_, 1e-12)
    assert_close(model.coef_, other.coef_, tolerance)
    if hasattr(other, "intercept_"):
        assert_allclose(model.intercept_, other.intercept_, rtol=tolerance, atol=tolerance)
    if other.curve_ is not None:
        assert_close(model.curve_.lambdas, other.curve_.lambdas, 1e-12)
        assert_allclose(model.curve_.mean, other.curve_.mean, rtol=tolerance)
        assert_close(model.curve_.se, other.curve_.se, 10 * tolerance)


def assert_same_assessment(result, other, tolerance=1e-5):
    assert_close(result.score, other.score, tolerance)
    assert_same_model(result.model, other.model, tolerance)
    for fold, other_fold in zip(result.folds, other.folds, strict=True):
        assert_close(fold.model.lambda_, other_fold.model.lambda_, 1e-12)
        assert_close(fold.score, other_fold.score, tolerance)


def parts_of(value):
    """A result, and everything that can be reached from it through attributes and containers."""
    yield value
    if hasattr(value, "__dict__"):
        value = vars(value)
    if isinstance(value, dict | list | tuple):
        for part in value.values() if isinstance(value, dict) else value:
            yield from parts_of(part)
