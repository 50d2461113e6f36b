"""A many-target call resumes from its checkpoint, with the same results."""

import subprocess
import sys
import time

import numpy as np
import pandas as pd
import pytest
from sklearn.model_selection import KFold

from nestnet import LassoCV, RidgeCV, fit_many, nested_cv_many
from nestnet._many import ridge_targets, workload
from tests.many.test_many import assert_same_result

CALL = """
import numpy as np, pandas as pd, nestnet
rng = np.random.default_rng(0)
X = pd.DataFrame(rng.normal(size=(80, 30))).add_prefix("v").assign(site=[*"abcd"] * 20)
Y = X.iloc[:, :24] + rng.normal(size=(80, 24))
Y.iloc[:9, 5] = np.nan
model = nestnet.LassoCV(scoring=lambda y, predictions: np.abs(y - predictions))
columns = [slice(k, None) for k in range(24)]
def call(folder):
    return nestnet.nested_cv_many(model, X, Y, columns=columns, cv=4, checkpoint=folder)
"""


@pytest.fixture
def done(monkeypatch):
    """The targets that are run."""
    seen, run = [], workload.Workload.run
    monkeypatch.setattr(
        workload.Workload,
        "run",
        lambda work, some, *rest: seen.extend(some) or run(work, some, *rest),
    )
    return seen


def test_a_killed_process_loses_only_the_batches_in_progress(tmp_path, done):
    with subprocess.Popen([sys.executable, "-c", f"{CALL}\ncall({str(tmp_path)!r})"]) as child:
        while len(list(tmp_path.glob("*.batch"))) < 4 and child.poll() is None:
            time.sleep(0.001)
        child.kill()
    saved = len(list(tmp_path.glob("*.batch")))
    assert 4 <= saved < 24
    scope = {}
    exec(CALL, scope)
    resumed = scope["call"](tmp_path)
    assert len(done) == 24 - saved
    whole = scope["call"](None)
    assert resumed.to_frame().equals(whole.to_frame())
    np.testing.assert_equal(resumed.predictions, whole.predictions)
    assert np.array_equal(resumed.model.predict(scope["X"]), whole.model.predict(scope["X"]))
    for result, other in zip(resumed, whole, strict=True):
        assert_same_result(result, other)


def data():
    rng = np.random.default_rng(0)
    return rng.normal(size=(50, 70)), rng.normal(size=(50, 12))


def test_damaged_batches_are_done_again_in_batches_of_any_size(tmp_path, done, monkeypatch):
    monkeypatch.setattr(ridge_targets, "_MOST", 3)
    whole = fit_many(RidgeCV(), *data(), checkpoint=tmp_path / "new" / "folder")
    first, second, *_ = (tmp_path / "new" / "folder").glob("*.batch")
    first.write_bytes(first.read_bytes()[:-100])
    second.rename(second.with_suffix(".partial"))
    monkeypatch.setattr(ridge_targets, "_MOST", 4)
    for count in (6, 0):
        done.clear()
        again = fit_many(RidgeCV(n_threads=1), *data(), checkpoint=str(first.parent))
        assert len(done) == count
        assert again.coef_.tobytes() == whole.coef_.tobytes()
        assert again.to_frame().equals(whole.to_frame())


def test_a_different_call_is_refused(tmp_path):
    X, Y = data()

    def loss(power):
        return lambda y, predictions: np.abs(y - predictions) ** power

    model = LassoCV(lambdas=0.1)
    same = {"model": model, "X": X, "Y": Y[:, :2], "cv": KFold(3), "metrics": loss(1)}
    nested_cv_many(**same, checkpoint=tmp_path)
    nested_cv_many(**same | {"X": X.copy(), "metrics": loss(1)}, checkpoint=tmp_path)
    changed = X.copy()
    changed[17, 33] += 1e-9
    for name, value in [
        ("model", LassoCV(lambdas=0.2)),
        ("X", changed),
        ("X", pd.DataFrame(X).add_prefix("v")),
        ("Y", Y[:, 1:3]),
        ("cv", KFold(4)),
        ("metrics", loss(2)),
        ("columns", [[0], [1]]),
        ("sample_weight", np.arange(50)),
        ("random_state", 1),
    ]:
        with pytest.raises(ValueError, match=f"differs in {name}\\."):
            nested_cv_many(**same | {name: value}, checkpoint=tmp_path)
    with pytest.raises(ValueError, match="differs in the function"):
        fit_many(model, X, Y[:, :2], checkpoint=tmp_path)
    with pytest.raises(ValueError, match="Give it a folder"):
        fit_many(model, X, Y, checkpoint=tmp_path / "call.json")


def test_a_call_without_seeds_resumes_with_those_that_it_drew(tmp_path, done):
    rng = np.random.default_rng(0)
    X, model = rng.normal(size=(40, 5)), LassoCV(cv=3, random_state=None)
    Y = X[:, :2] + rng.normal(size=(40, 2))
    first = nested_cv_many(model, X, Y, cv=3, random_state=None, checkpoint=tmp_path)
    next(tmp_path.glob("*.batch")).unlink()
    second = nested_cv_many(model, X, Y, cv=3, random_state=None, checkpoint=tmp_path)
    assert len(done) > 2
    assert np.array_equal(first.predictions, second.predictions)
    assert model.random_state is None


@pytest.mark.parametrize("content", ["{", "[]", "{}"])
def test_a_damaged_record_of_the_call_is_refused(tmp_path, content):
    (tmp_path / "call.json").write_text(content)
    with pytest.raises(ValueError, match=r"has a call\.json that is damaged"):
        fit_many(RidgeCV(), np.eye(20), np.eye(20), checkpoint=tmp_path)
