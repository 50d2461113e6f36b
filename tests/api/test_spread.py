"""One nested run, with its training sets on workers, has the bits of a local one."""

import os
import tempfile
import time
from pathlib import Path

import joblib
import numpy as np
import pytest
from sklearn.decomposition import PCA
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.preprocessing import StandardScaler

from nestnet import Blocks, CoxNetCV, Genotypes, LassoCV, LogisticNetCV, RidgeCV, compare, nested_cv
from nestnet._engine import parcel, remote, workers
from tests.inputs.test_genotypes import CALLS, Y, write
from tests.many.test_many import assert_same_result
from tests.support.comparisons import assert_same_bits
from tests.support.problems import FAMILIES, LAMBDAS, in_blocks, simulate, with_holes


def assert_same_run(result, other):
    assert_same_result(result, other)
    for fold, other_fold in zip(result.folds, other.folds, strict=True):
        assert_same_bits(fold.model, other_fold.model)


def assert_spreads(problem, settings=None, **keywords):
    keywords = {"cv": 4} | keywords
    remote = problem.assess(settings, n_jobs=2, **keywords)
    assert_same_run(remote, problem.assess(settings, **keywords))


def logging_scaler(folder, seconds=0.0):
    """A scaler that notes the process of each of its fits."""

    class Logged(StandardScaler):
        def fit(self, X, y=None):
            os.close(tempfile.mkstemp(prefix=f"{os.getpid()}-", dir=folder)[0])
            time.sleep(seconds)
            return super().fit(X, y)

    return Logged()


def fits_in(folder):
    return [int(path.name.split("-")[0]) for path in folder.iterdir()]


@pytest.mark.parametrize("shape", ["tall", "wide", "sparse"])
@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.unhealthy
def test_every_family_and_storage_on_the_automatic_grid(family, shape):
    assert_spreads(simulate(family, shape, weights=True, offset=True))


@pytest.mark.parametrize(
    "settings",
    [
        {"l1_ratio": 0.0},
        {"l1_ratio": [0.0, 0.5, 1.0], "screen": [5, 40], "cv": 3},
        {"relax": [0.0, 0.5, 1.0], "rule": "1se"},
        {"lambdas": 0.1},
        {"lambdas": LAMBDAS, "bounds": (0, 1), "penalty_factor": [0] + [1] * 89},
        {"scoring": lambda y, predictions: np.abs(y - predictions), "rule": lambda _: 20},
        {"preprocess": PCA(5)},
        {"preprocess": StandardScaler(), "n_threads": 2},
        {"preprocess": [None, PCA(3), PCA(6)], "lambdas": LAMBDAS},
        {"penalty_factor": [None, [0] + [1] * 89], "max_features": 8},
        {"penalty_factor": lambda X, _: 1 / X.std(axis=0), "preprocess": PCA(6)},
        {"adaptive": True, "preprocess": PCA(6), "lambdas": LAMBDAS},
    ],
    ids=lambda settings: "-".join(settings),
)
@pytest.mark.parametrize("family", ["gaussian", "poisson"])
@pytest.mark.unhealthy
def test_every_option(family, settings):
    assert_spreads(simulate(family, "wide"), settings)


@pytest.mark.parametrize("family", ["gaussian", "multinomial", "efron"])
@pytest.mark.unhealthy
def test_blocks_with_categories_and_gaps(family):
    assert_spreads(in_blocks(with_holes(simulate(family, (90, 12)))), {"impute": "median"})


@pytest.mark.parametrize("in_a_file", [True, False])
def test_genotypes_beside_covariates(in_a_file, tmp_path):
    G = Genotypes.from_bed(write(tmp_path / "a.bed")) if in_a_file else Genotypes.from_array(CALLS)
    X, model = Blocks(age=np.sin(np.arange(len(Y)))[:, None], snps=G), LassoCV(impute="mean")
    assert_same_run(nested_cv(model, X, Y, cv=4, n_jobs=2), nested_cv(model, X, Y, cv=4))
    assert (len(parcel.dumps(G)) < CALLS.size / 40) == in_a_file


def test_strata_and_horizons():
    problem = simulate("efron")
    call, keywords = (CoxNetCV(), problem.X, problem.y), {"strata": np.arange(160) % 3, "cv": 4}
    remote = nested_cv(*call, **keywords, horizons=[5], n_jobs=2)
    assert_same_run(remote, nested_cv(*call, **keywords, horizons=[5]))


def test_a_grid_that_stops_early():
    assert_spreads(simulate(shape=(300, 600)))


@pytest.mark.parametrize("keywords", [{"repeats": 2}, {"cv": "loo"}, {"cv": 5, "interval": 0.9}])
def test_other_designs(keywords):
    assert_spreads(simulate(shape=(40, 4)), {"lambdas": LAMBDAS}, **keywords)


def test_folds_in_time():
    assert_spreads(simulate().but(time=np.arange(160)))


def test_documents():
    rng = np.random.default_rng(0)
    y = np.arange(60) % 2
    texts = [" ".join(f"w{k}" for k in rng.integers(0, 40, 12) + 15 * label) for label in y]
    model = LogisticNetCV(preprocess=TfidfVectorizer())
    assert_same_run(nested_cv(model, texts, y, cv=3, n_jobs=2), nested_cv(model, texts, y, cv=3))


@pytest.mark.parametrize("backend", ["threading", "multiprocessing", "sequential"])
@pytest.mark.parametrize("settings", [{}, {"preprocess": PCA(4)}], ids=["plain", "preprocess"])
@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_other_backends(backend, settings):
    with joblib.parallel_config(backend=backend):
        assert_spreads(simulate("efron"), settings, repeats=2)


def test_a_backend_with_no_common_disk_gets_the_data_with_its_tasks():
    class Elsewhere(joblib.parallel.ThreadingBackend):
        supports_sharedmem = False

    with joblib.parallel_config(backend=Elsewhere()):
        assert_spreads(simulate())


def test_compare_gives_each_model_its_own_result():
    problem = simulate(shape="wide")
    models = {"lasso": LassoCV(), "ridge": RidgeCV(), "pca": RidgeCV(preprocess=PCA(5))}
    local = compare(models, problem.X, problem.y, cv=4)
    for name, result in compare(models, problem.X, problem.y, cv=4, n_jobs=2).items():
        assert_same_run(result, local[name])


@pytest.mark.parametrize("family", ["gaussian", "efron"])
def test_a_slow_preprocess_is_learned_once_for_each_training_set_on_a_worker(family, tmp_path):
    simulate(family).assess({"preprocess": logging_scaler(tmp_path, 0.01)}, cv=4, n_jobs=2)
    # All the rows, each fold left out, and each pair of folds.
    assert len(fits_in(tmp_path)) == 1 + 4 + 6
    assert os.getpid() not in fits_in(tmp_path)


@pytest.mark.parametrize("family", ["gaussian", "efron"])
def test_a_quick_preprocess_is_learned_again_to_the_same_bits(family, monkeypatch):
    monkeypatch.setattr(remote, "_BANDWIDTH", 0)
    with joblib.parallel_config(backend="threading"):
        assert_spreads(simulate(family), {"preprocess": StandardScaler()})


def test_an_error_on_a_worker_is_raised_and_leaves_no_file(tmp_path, monkeypatch):
    monkeypatch.setenv("JOBLIB_TEMP_FOLDER", str(tmp_path))
    with pytest.raises(AttributeError, match="misspelt"):
        simulate().assess({"scoring": lambda y, _: y.misspelt}, n_jobs=2)
    assert not list(tmp_path.glob("nestnet-*"))


@pytest.mark.parametrize("n_jobs", [0, 1.5, "2"])
def test_n_jobs_is_checked(n_jobs):
    with pytest.raises((TypeError, ValueError), match=r"^n_jobs must"):
        simulate().assess(n_jobs=n_jobs)


def _file_behind(array, _):
    while isinstance(array.base, np.ndarray):
        array = array.base
    return getattr(array, "filename", None)


def on_a_worker(function, payload):
    with workers.share(payload, 2) as team:
        return next(team.map(function, [None]))[1]


@pytest.fixture
def mapped(tmp_path):
    np.save(tmp_path / "X.npy", simulate().X)
    return np.load(tmp_path / "X.npy", mmap_mode="r")


@pytest.mark.parametrize(
    "view",
    [lambda X: X, np.asarray, lambda X: X.T, lambda X: X[7:, 1:4], lambda X: X[::-2, ::-1]],
    ids=["whole", "plain", "transposed", "window", "reversed"],
)
def test_a_view_of_a_mapped_file_travels_as_its_path(mapped, view):
    assert Path(on_a_worker(_file_behind, view(mapped))) == Path(mapped.filename)
    assert (on_a_worker(lambda X, _: X.copy(), view(mapped)) == view(mapped)).all()


def test_a_mapped_x_gives_the_same_result(mapped):
    assert_spreads(simulate().but(X=mapped))


def test_a_map_whose_file_lacks_its_values_travels_by_value(mapped):
    private = np.load(mapped.filename, mmap_mode="c")
    private[3, 1] = 99
    assert on_a_worker(lambda X, _: X[3, 1], private) == 99
    Path(mapped.filename).unlink()
    assert on_a_worker(lambda X, _: X[3, 1], mapped) == mapped[3, 1]


def test_a_worker_refuses_another_file_of_the_same_name(mapped, tmp_path):
    np.save(tmp_path / "other.npy", -mapped)
    (tmp_path / "other.npy").replace(mapped.filename)
    with pytest.raises(ValueError, match=r"X\.npy is not the file that X is mapped from"):
        simulate().but(X=mapped).assess(n_jobs=2)
