"""Bad input gets an error that names the argument, and the fix where there is one."""

import numpy as np
import pytest
from scipy import sparse
from sklearn.exceptions import NotFittedError
from sklearn.linear_model import Lasso

from nestnet import LassoCV, TimeFolds, nested_cv
from tests.support.problems import Problem, simulate

PROBLEM = simulate(shape=(40, 4))
X, Y, ONES = PROBLEM.X, PROBLEM.y, np.ones(40)
each_entry = pytest.mark.parametrize("run", [Problem.fit, Problem.assess])


def spoil(values, value):
    values = np.array(values, dtype=object if value is None else float)
    values.flat[6] = value
    return values


def mentions(*words):
    return "(?s)" + "".join(rf"(?=.*\b(?:{word}))" for word in words)


BAD_DATA = {
    "nan-in-X": ({"X": spoil(X, np.nan)}, ["X", "x2|column 2", "impute"]),
    "nan-in-sparse-X": ({"X": sparse.csr_array(spoil(X, np.nan))}, ["X", "impute"]),
    "infinity-in-X": ({"X": spoil(X, -np.inf)}, ["X", "inf"]),
    "infinity-in-sparse-X": ({"X": sparse.csr_array(spoil(X, np.inf))}, ["X", "inf"]),
    "flat-X": ({"X": X[:, 0]}, ["[Rr]eshape"]),
    "no-columns": ({"X": X[:, :0]}, ["column|feature"]),
    "no-rows": ({"X": X[:0], "y": Y[:0]}, ["row|sample"]),
    "one-row": ({"X": X[:1], "y": Y[:1]}, ["row|sample"]),
    "texts-without-a-vectorizer": ({"X": ["some words"] * 40}, ["preprocess"]),
    "nan-in-y": ({"y": spoil(Y, np.nan)}, [r"y\b", "missing|NaN"]),
    "infinity-in-y": ({"y": spoil(Y, np.inf)}, [r"y\b", "inf"]),
    "text-y": ({"y": ["low", "high"] * 20}, [r"y\b", "LogisticNetCV|num"]),
    "several-targets": ({"y": X}, [r"y\b"]),
    **{
        f"short-{name}": ({name: np.arange(1.0, 40)}, [rf"{name}\b", "39", "40"])
        for name in ("y", "sample_weight", "offset", "groups", "time")
    },
    **{
        f"nan-in-{name}": ({name: spoil(np.arange(40), np.nan)}, [name])
        for name in ("sample_weight", "offset", "groups", "time")
    },
    "negative-weight": ({"sample_weight": spoil(ONES, -1)}, ["sample_weight", "negative"]),
    "infinite-weight": ({"sample_weight": spoil(ONES, np.inf)}, ["sample_weight"]),
    "all-zero-weights": ({"sample_weight": 0 * ONES}, ["sample_weight", "zero"]),
    "none-in-groups": ({"groups": spoil(list("abcde") * 8, None)}, ["groups", "missing"]),
    "one-group": ({"groups": ONES}, ["group"]),
    "one-time": ({"time": ONES}, ["time"]),
    "negative-count": ({"family": "poisson", "y": spoil(ONES, -1)}, [r"y\b", "[Pp]oisson"]),
    "zero-gamma": ({"family": "gamma", "y": spoil(ONES, 0)}, [r"y\b", "[Gg]amma"]),
    "negative-tweedie": ({"family": "tweedie", "y": spoil(ONES, -1)}, [r"y\b", "[Tt]weedie"]),
    "one-class": ({"family": "binomial", "y": ONES}, ["class"]),
    "continuous-classes": ({"family": "binomial"}, ["continuous"]),
    "flat-multinomial-offset": (
        {"family": "multinomial", "y": np.arange(40) % 3, "offset": ONES},
        ["offset"],
    ),
    "times-without-events": ({"family": "efron", "y": np.abs(Y)}, ["time", "event"]),
    "event-not-binary": ({"family": "efron", "y": np.c_[ONES, np.arange(40)]}, ["event"]),
    "no-event": ({"family": "efron", "y": np.c_[np.abs(Y), 0 * ONES]}, ["event"]),
    "nan-time": ({"family": "efron", "y": np.c_[spoil(ONES, np.nan), ONES]}, ["missing|NaN"]),
}


@each_entry
@pytest.mark.parametrize("case", BAD_DATA)
def test_bad_data_is_refused(run, case):
    changes, words = BAD_DATA[case]
    with pytest.raises(ValueError, match=mentions(*words)):
        run(PROBLEM.but(**changes))


def test_imputation_does_not_excuse_infinity():
    with pytest.raises(ValueError, match="inf"):
        PROBLEM.but(X=spoil(X, np.inf)).fit(impute="mean")


@pytest.mark.parametrize(
    ("family", "name", "a_valid_value"),
    [
        ("gaussian", "family", "poisson"),
        ("gaussian", "rule", "1se"),
        ("gaussian", "scoring", "mae"),
        ("gaussian", "weighting", "observation"),
        ("gaussian", "convention", "textbook"),
        ("gaussian", "impute", "median"),
        ("gaussian", "screen_by", "variance"),
        ("binomial", "class_weight", "balanced"),
        ("efron", "ties", "breslow"),
    ],
)
def test_an_unknown_option_is_refused_with_the_choices(family, name, a_valid_value):
    with pytest.raises(ValueError, match=mentions(name, "bogus", a_valid_value)):
        simulate(family).fit(**{name: "bogus"})


BAD_SETTINGS = {
    "l1_ratio": [-0.1, 1.5, np.nan, [], [0.5, 2]],
    "lambdas": [[], [0.1, -1], [np.nan], [np.inf]],
    "tol": [0, -1, np.nan],
    "max_iter": [0],
    "screen": [0, -3, []],
    "relax": [[1.5], [-0.1], []],
    "penalty_factor": [[1, 1], [1, 1, 1, -1], [1, 1, 1, np.nan], {"absent": 0}],
    "bounds": [(0.1, 1), (-1, -0.1), (np.zeros(3), 1), (np.nan, 1), {"absent": (0, 1)}],
    "scoring": ["auc", "log_loss", "concordance", lambda y, predictions: 0.0],
    "rule": [lambda curve: len(curve.mean)],
    "n_threads": [0],
}


@pytest.mark.parametrize(
    ("name", "value"), [(name, value) for name, values in BAD_SETTINGS.items() for value in values]
)
def test_a_bad_setting_is_refused_by_name(name, value):
    with pytest.raises(ValueError, match=name):
        PROBLEM.fit(**{name: value})


def test_a_tweedie_power_below_one_is_refused():
    with pytest.raises(ValueError, match="power"):
        simulate("tweedie").fit(power=0.5)


@pytest.mark.parametrize(("name", "value"), [("repeats", 0), ("metrics", ["bogus"])])
def test_a_bad_assessment_keyword_is_refused_by_name(name, value):
    with pytest.raises(ValueError, match=name):
        PROBLEM.assess(**{name: value})


@pytest.mark.parametrize(
    ("name", "value"), [("n_splits", 0), ("gap", -1), ("window", 0), ("min_train", 1.5)]
)
def test_bad_time_folds_are_refused_by_name(name, value):
    with pytest.raises(ValueError, match=name):
        PROBLEM.but(time=np.arange(40)).fit(cv=TimeFolds(**{"n_splits": 3} | {name: value}))


def test_one_standard_error_needs_more_than_one_fold():
    with pytest.raises(ValueError, match="1se"):
        PROBLEM.fit(rule="1se", cv=[(range(30), range(30, 40))])


def test_the_wrong_kind_of_object_is_a_type_error():
    with pytest.raises(TypeError, match="model"):
        nested_cv(Lasso(), X, Y)
    with pytest.raises(TypeError, match="preprocess"):
        PROBLEM.fit(preprocess=np.log)
    with pytest.raises(TypeError, match="alpha"):
        LassoCV(alpha=0.1)


def test_predict_needs_a_fitted_model_and_data_like_its_own():
    with pytest.raises(NotFittedError):
        LassoCV().predict(X)
    model = PROBLEM.fit()
    with pytest.raises(ValueError, match=mentions("3", "4")):
        model.predict(X[:, :3])
    with pytest.raises(ValueError, match="impute"):
        model.predict(spoil(X, np.nan))
    with pytest.raises(ValueError, match="offset"):
        PROBLEM.but(offset=ONES).fit().predict(X)
