"""A run's memory is estimated before it starts, and kept within what is free."""

import re
import sys

import pytest

from nestnet import LassoCV, nested_cv_many
from nestnet._assess import call
from nestnet._bridge import resources as _resources
from tests.bridge.test_threads import in_new_process
from tests.many.test_many import targets
from tests.support.problems import simulate

linux = pytest.mark.skipif(sys.platform != "linux", reason="needs an address-space cap")
CAPPED = """
    import psutil, resource
    from nestnet import _core

    def cap(spare):
        limit = psutil.Process().memory_info().vms + spare
        resource.setrlimit(resource.RLIMIT_AS, (limit, resource.getrlimit(resource.RLIMIT_AS)[1]))

    run, lanes = _core.run, []
    _core.run = lambda tasks, threads, decide, watch: run(
        tasks, threads, lambda demand: lanes.append(decide(demand)) or lanes[-1], watch
    )
"""


@linux
def test_a_job_that_cannot_fit_is_refused_before_it_starts_and_a_smaller_one_works():
    script = """
    X, y = rng.random((3000, 8000), np.float32), rng.random(3000)
    model = ElasticNetCV(n_threads=1)
    model.fit(X[:50, :5], y[:50])
    cap(200 << 20)
    lanes.clear()
    for call in (model.fit, lambda X, y: nested_cv_many(model, X, y[:, None])):
        try:
            call(X, y)
        except MemoryError as error:
            print(len(lanes), error)
    print(model.fit(X[:50, :6], y[:50]).coef_.size)
    """
    *refusals, size = in_new_process(CAPPED + script).splitlines()
    assert (len(refusals), size) == (2, "6")
    for refusal in refusals:
        assert re.match(r"0 This run needs about [\d,]+ MB.* 3,000 rows and 8,000 columns", refusal)


@linux
def test_fewer_fits_run_at_once_under_a_cap_and_give_the_same_bits():
    script = """
    from nestnet._bridge import resources as _resources

    X = rng.random((2000, 4000), np.float32)
    y, model = X[:, 0] + 0.1 * rng.random(2000), LassoCV(lambdas=[0.2, 0.1], cv=4, n_threads=4)
    needs, decide = [], _resources.lanes
    _resources.lanes = lambda *given: needs.append(given[1:3]) or decide(*given)
    free = model.fit(X, y).coef_
    first, (kept, running) = lanes[0], needs[0]
    lanes.clear()
    cap(kept + 5 * running // 2)
    print(first, np.array_equal(model.fit(X, y).coef_, free), lanes[0])
    """
    assert in_new_process(CAPPED + script).split() == ["4", "True", "2"]


def test_batches_of_targets_shrink_to_what_is_free(monkeypatch):
    problem, assess, sizes = simulate(shape=(4000, 8)), call.assess, []

    def counted(model, engine, *rest):
        sizes.append(engine.data.response.targets)
        return assess(model, engine, *rest)

    def scores():
        sizes.clear()
        results = nested_cv_many(LassoCV(), problem.X, targets(problem, 12), cv=4)
        return [result.score for result in results]

    monkeypatch.setattr(call, "assess", counted)
    expected = scores()
    assert sizes == [12]
    monkeypatch.setattr(_resources, "free_memory", lambda threads: 3 << 20)
    assert scores() == expected
    assert 1 < max(sizes) < 12


@linux
@pytest.mark.parametrize(
    ("call", "outcome"),
    [
        ("nested_cv(RidgeCV(), *data(30, 40_000), cv=4)", "ran"),
        ("nested_cv(RidgeCV(lambdas=1.0), *data(250, 260), cv='loo')", "ran"),
        ("LassoCV(scoring=lambda y, p: abs(y - p), cv=2).fit(*data(800_000, 3))", "ran"),
        ("nested_cv(LassoCV(n_threads=200), *data(100, 3000), cv=4)", "ran"),
        ("LassoCV().path(*data(100, 3)).predict(np.zeros((1_000_000, 3)))", "refused"),
        ("nested_cv(LassoCV(lambdas=np.geomspace(1, 0.01, 10**6)), *data(100, 5))", "refused"),
        ("LassoCV(lambdas=np.geomspace(1, 0.01, 10**6)).path(*data(100, 90))", "refused"),
    ],
)
def test_under_a_cap_a_call_runs_or_is_refused_but_never_aborts(call, outcome):
    script = f"""
    def data(n, p):
        X = rng.normal(size=(n, p))
        return X, X[:, 0] + rng.normal(size=n)

    cap(500 << 20)
    try:
        {call}
        print("ran")
    except MemoryError:
        print("refused")
    """
    assert in_new_process(CAPPED + script).split() == [outcome]


@pytest.mark.parametrize(
    ("line", "folder", "names"),
    [
        ("0::/slurm/job/step", "", ("memory.max", "memory.current", "inactive_file")),
        (
            "4:cpu,memory:/slurm/job/step",
            "memory",
            ("memory.limit_in_bytes", "memory.usage_in_bytes", "total_inactive_file"),
        ),
    ],
)
def test_free_memory_is_what_the_tightest_control_group_above_the_process_has_left(
    line, folder, names, tmp_path, monkeypatch
):
    (tmp_path / "proc/self").mkdir(parents=True)
    (tmp_path / "proc/self/cgroup").write_text(f"1:pids:/other\n{line}\n")
    groups = {"slurm": ("max", 9000), "slurm/job": (5000, 4200), "slurm/job/step": (3000, 1000)}
    for group, (limit, usage) in (groups | {"other": (10, 10)}).items():
        (own := tmp_path / "sys/fs/cgroup" / folder / group).mkdir(parents=True)
        (own / names[0]).write_text(f"{limit}\n")
        (own / names[1]).write_text(f"{usage}\n")
        (own / "memory.stat").write_text(f"anon 7\n{names[2]} 300\n")
    monkeypatch.setattr(_resources, "_ROOT", tmp_path)
    assert _resources.free_memory(1) == 5000 - 4200 + 300
