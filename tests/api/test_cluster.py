"""Targets, permutations and training sets on a Dask cluster, which the tests start on loopback."""

import os
import signal

import joblib
import numpy as np
import pytest
import sklearn
from sklearn.preprocessing import StandardScaler

from nestnet import LassoCV, RidgeCV, compare, nested_cv_many, permutation_test
from nestnet._engine import workers
from nestnet._many import batches as _batches
from tests.api.test_spread import assert_same_run, fits_in, logging_scaler
from tests.many.test_many import assert_same_result, targets
from tests.support.problems import LAMBDAS, simulate

dask = pytest.importorskip("dask")
distributed = pytest.importorskip("distributed")


def start_cluster():
    with (
        # For this long, Dask tries to reach a worker that has been killed.
        dask.config.set({"distributed.comm.timeouts.connect": "4s"}),
        distributed.LocalCluster(
            n_workers=2,
            threads_per_worker=1,
            host="127.0.0.1",
            dashboard_address=None,
            # Even with no dashboard the scheduler serves HTTP, by default on a fixed port.
            scheduler_kwargs={"dashboard_address": "127.0.0.1:0"},
        ) as cluster,
        distributed.Client(cluster, timeout=120) as client,
    ):
        yield client


client = pytest.fixture(start_cluster, scope="module", name="client")
#: For a test that kills workers, since Dask does not always start them again.
doomed = pytest.fixture(start_cluster, name="doomed")


@pytest.fixture(autouse=True)
def small_batches(monkeypatch):
    monkeypatch.setattr(_batches, "_MOST", 2)


def test_targets_have_the_bits_of_a_local_run_and_x_is_sent_once_a_worker(client):
    problem = simulate(shape=(4001, 30))
    X, Y = problem.X, targets(problem, 12)
    local = nested_cv_many(LassoCV(), X, Y, cv=4)
    with joblib.parallel_config(backend="dask"):
        remote = nested_cv_many(LassoCV(), X, Y, cv=4)
    for result, other in zip(remote, local, strict=True):
        assert_same_result(result, other)
        assert (result.model.predict(X) == other.model.predict(X)).all()
    received = client.run(
        lambda dask_worker: (
            dask_worker.state.executed_count,
            sum(entry["total"] for entry in dask_worker.transfer_incoming_log),
        )
    )
    assert sum(tasks for tasks, _ in received.values()) >= 6
    assert all(size < 2 * X.nbytes for _, size in received.values())


@pytest.mark.parametrize("family", ["gaussian", "binomial"])
@pytest.mark.usefixtures("client")
def test_permutations_have_the_bits_of_a_local_run(family):
    problem = simulate(family)
    call = (problem.model(lambdas=LAMBDAS), problem.X, problem.y)
    local = permutation_test(*call, n_permutations=9, cv=4)
    with joblib.parallel_config(backend="dask"):
        remote = permutation_test(*call, n_permutations=9, cv=4)
    assert remote.null_scores.tolist() == local.null_scores.tolist()


@pytest.mark.parametrize("backend", ["loky", "threading", "dask"])
@pytest.mark.usefixtures("client")
def test_workers_have_the_callers_scikit_learn_configuration(backend):
    problem, model = simulate(), LassoCV(lambdas=LAMBDAS, preprocess=StandardScaler())
    with (
        sklearn.config_context(transform_output="pandas"),
        joblib.parallel_config(backend=backend, n_jobs=2),
    ):
        results = nested_cv_many(model, problem.X, targets(problem), cv=4)
    # The columns have names only if the scaler gave a data frame.
    assert all(result.model.path_.encoding.names is not None for result in results)


@pytest.mark.parametrize("losses", [1, 2])
@pytest.mark.usefixtures("doomed")
def test_workers_that_are_lost_midway_change_nothing(tmp_path, losses):
    caller = os.getpid()

    def fatal_loss(y, predictions):
        if os.getpid() != caller and len(list(tmp_path.iterdir())) < losses:
            (tmp_path / str(os.getpid())).touch()
            os._exit(1)
        return np.abs(y - predictions)

    problem, model = simulate(), LassoCV(lambdas=LAMBDAS, scoring=fatal_loss)
    Y = targets(problem, 12)
    with joblib.parallel_config(backend="dask"):
        remote = nested_cv_many(model, problem.X, Y, cv=4)
    assert len(list(tmp_path.iterdir())) >= losses
    for result, other in zip(remote, nested_cv_many(model, problem.X, Y, cv=4), strict=True):
        assert_same_result(result, other)


def test_a_cluster_of_one_core_works(client, monkeypatch):
    # It is what is left for a moment after a worker is lost.
    monkeypatch.setattr(client, "ncores", lambda: {"worker": 1})
    problem = simulate()
    call = (LassoCV(lambdas=LAMBDAS), problem.X, targets(problem))
    with joblib.parallel_config(backend="dask"):
        remote = nested_cv_many(*call, cv=4)
    assert_same_result(remote[2], nested_cv_many(*call, cv=4)[2])


def received_bytes(client):
    return sum(
        client.run(
            lambda dask_worker: sum(entry["total"] for entry in dask_worker.transfer_incoming_log)
        ).values()
    )


@pytest.mark.filterwarnings("error:Sending large graph")
def test_a_run_sends_a_large_x_once_and_in_no_graph(client, monkeypatch):
    problem, sent, scatter = simulate(shape=(30_000, 50)), [], client.scatter
    monkeypatch.setattr(client, "scatter", lambda *a, **k: sent.append(a) or scatter(*a, **k))
    models, before = {"lasso": LassoCV(), "ridge": RidgeCV()}, received_bytes(client)
    with joblib.parallel_config(backend="dask"):
        remote = compare(models, problem.X, problem.y, cv=4)
    assert len(sent) == 1
    assert received_bytes(client) - before < 1.5 * problem.X.nbytes
    assert not any(client.run(lambda: len(workers._OPEN)).values())
    for name, result in compare(models, problem.X, problem.y, cv=4).items():
        assert_same_run(remote[name], result)


@pytest.mark.parametrize("family", ["binomial", "efron"])
@pytest.mark.usefixtures("client")
def test_a_run_learns_preprocess_on_the_cluster(family, tmp_path):
    problem, settings = simulate(family), {"preprocess": logging_scaler(tmp_path)}
    with joblib.parallel_config(backend="dask"):
        remote = problem.assess(settings, cv=4)
    assert fits_in(tmp_path)
    assert os.getpid() not in fits_in(tmp_path)
    assert_same_run(remote, problem.assess(settings, cv=4))


@pytest.mark.parametrize(("lost", "solves"), [(1, 1), (1, 2), (2, 2)])
def test_a_run_survives_workers_that_are_killed_between_its_rounds(
    doomed, monkeypatch, lost, solves
):
    """With both gone, so is every copy of X, and all that the workers had cached."""
    problem, rounds, deal = simulate("binomial", "wide"), [], workers._Cluster.map

    def killing(self, function, tasks):
        rounds.append(len(tasks))
        for count, result in enumerate(deal(self, function, tasks)):
            if len(rounds) == solves and count == 0:
                for pid in list(doomed.run(os.getpid).values())[:lost]:
                    os.kill(pid, signal.SIGKILL)
            yield result

    monkeypatch.setattr(workers._Cluster, "map", killing)
    with joblib.parallel_config(backend="dask"):
        remote = problem.assess(cv=6)
    assert len(rounds) > solves
    assert_same_run(remote, problem.assess(cv=6))


@pytest.mark.usefixtures("client")
def test_an_error_on_the_cluster_is_raised():
    with joblib.parallel_config(backend="dask"), pytest.raises(AttributeError, match="misspelt"):
        simulate().assess({"scoring": lambda y, _: y.misspelt})


def test_a_run_can_itself_be_a_task_of_the_cluster(client):
    problem = simulate()

    def run():
        with joblib.parallel_config(backend="dask"):
            return problem.assess(cv=4).score

    scores = client.gather([client.submit(run, pure=False) for _ in range(2)])
    assert scores == [problem.assess(cv=4).score] * 2


@pytest.mark.parametrize("victim", [0, 1])
def test_a_run_survives_a_worker_that_dies_as_x_is_sent(doomed, monkeypatch, victim):
    problem, scatter = simulate(), doomed.scatter
    victims = [[*doomed.run(os.getpid).values()][victim]]

    def killing(*arguments, **named):
        while victims:
            os.kill(victims.pop(), signal.SIGKILL)
        return scatter(*arguments, **named)

    monkeypatch.setattr(doomed, "scatter", killing)
    with joblib.parallel_config(backend="dask"):
        remote = problem.assess(cv=4)
    assert not victims
    assert_same_run(remote, problem.assess(cv=4))
