"""The core behaves inside other people's programs: threads, forks, interrupts and faults."""

import os
import subprocess
import sys
import textwrap
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from sklearn.exceptions import NotFittedError

from nestnet import LassoCV, _core, nested_cv
from nestnet._bridge import resources as _resources
from tests.support.comparisons import assert_same_bits, fingerprint
from tests.support.problems import FAMILIES, LAMBDAS, simulate

posix = pytest.mark.skipif(os.name != "posix", reason="needs fork and POSIX signals")
PRELUDE = """
import os, signal, sys
import numpy as np
from nestnet import *
rng = np.random.default_rng(0)
"""


def in_new_process(script):
    """What a script prints. The time limit only turns a hang into a failure."""
    command = [sys.executable, "-c", PRELUDE + textwrap.dedent(script)]
    done = subprocess.run(command, capture_output=True, text=True, timeout=300)
    assert done.returncode == 0, done.stderr
    return done.stdout


@pytest.fixture
def threads_used(monkeypatch):
    """Fits a model, and gives the number of threads that the core was told to use."""
    run, seen, problem = _core.run, [], simulate()
    monkeypatch.setattr(_core, "run", lambda *given: seen.append(given[1]) or run(*given))
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    return lambda **settings: problem.fit(lambdas=0.1, **settings) and seen[-1]


@pytest.mark.parametrize(
    ("limit", "expected"), [("3", 3), ("2,1", 2), ("64", 8), ("0", 8), ("", 8), ("many", 8)]
)
def test_the_default_honours_omp_num_threads(threads_used, monkeypatch, limit, expected):
    monkeypatch.setattr(_resources, "_usable_cores", lambda affinity: 8)
    monkeypatch.setenv("OMP_NUM_THREADS", limit)
    assert threads_used() == threads_used(n_threads=-1) == expected
    assert threads_used(n_threads=5) == 5


@pytest.mark.skipif(not hasattr(os, "sched_setaffinity"), reason="needs processor affinity")
def test_the_default_honours_affinity(threads_used):
    allowed = os.sched_getaffinity(0)
    assert 1 <= threads_used() <= len(allowed)
    os.sched_setaffinity(0, {min(allowed)})
    try:
        assert threads_used() == 1
    finally:
        os.sched_setaffinity(0, allowed)


def test_other_python_threads_run_while_the_core_works(monkeypatch):
    """With no forced switches, another thread can run only if the core lets go of the GIL."""
    run, problem, ticks, gains, stop = _core.run, simulate(shape="wide"), [], [], threading.Event()

    def tick():
        while not stop.wait(1e-4):
            ticks.append(None)

    def counted(tasks, threads, lanes, _):
        before = len(ticks)
        reports = run(tasks, threads, lanes, None)
        gains.append(len(ticks) - before)
        return reports

    monkeypatch.setattr(_core, "run", counted)
    other, interval = threading.Thread(target=tick), sys.getswitchinterval()
    sys.setswitchinterval(1e3)
    other.start()
    try:
        assert any(problem.fit(n_threads=1) and any(gains) for _ in range(200))
    finally:
        stop.set()
        other.join()
        sys.setswitchinterval(interval)


def test_calls_from_several_threads_give_the_bits_of_calls_in_turn():
    problems = [simulate(family, "wide") for family in FAMILIES]

    def assess(k):
        return problems[k].assess({"lambdas": LAMBDAS[:3], "n_threads": 1 + k % 3}, cv=4)

    with ThreadPoolExecutor(4) as pool:
        together = list(pool.map(assess, range(len(problems))))
    for k, result in enumerate(together):
        alone = assess(k)
        assert result.scores == alone.scores
        assert_same_bits(result.model, alone.model)


@posix
def test_a_child_forked_after_a_fit_can_fit_and_so_can_its_parent():
    script = """
    X, y = rng.normal(size=(60, 100)), rng.normal(size=60)
    score = lambda: print(nested_cv(LassoCV(n_threads=2), X, y, cv=4).score, flush=True)
    score()
    if os.fork() == 0:
        signal.alarm(200)
        score()
        os._exit(0)
    os.wait()
    score()
    """
    before, child, after = in_new_process(script).split()
    assert before == child == after


@posix
def test_ctrl_c_stops_work_in_the_core_and_the_next_call_works():
    """The run would take hours, and the next call needs the one thread that it is using."""
    script = """
    import threading
    from nestnet import _core

    signal.signal(signal.SIGINT, signal.default_int_handler)
    X, y = rng.normal(size=(300, 3000)), rng.integers(5, size=300)
    small = lambda: LassoCV(n_threads=1).fit(X[:, :5], X[:, 0] + y).coef_.tolist()
    expected, run = small(), _core.run

    def interrupted(tasks, threads, lanes, _):
        threading.Timer(0.3, os.kill, (os.getpid(), signal.SIGINT)).start()
        return run(tasks * 1000, threads, lanes, None)

    _core.run, model = interrupted, LogisticNetCV(l1_ratio=0.1, tol=1e-9, n_threads=1)
    try:
        model.fit(X, y)
    except KeyboardInterrupt:
        _core.run = run
        print(hasattr(model, "coef_"), small() == expected)
    """
    assert in_new_process(script).split() == ["False", "True"]


@posix
def test_nothing_reads_the_callers_arrays_once_an_interrupt_has_returned():
    script = """
    import mmap, time
    from nestnet import _core

    run = _core.run

    def interrupt(_):
        raise KeyboardInterrupt

    _core.run = lambda tasks, threads, lanes, _: run(tasks * 1000, threads, lanes, interrupt)
    values = rng.normal(size=(400, 10_000))
    for _ in range(5):
        pages = mmap.mmap(-1, values.nbytes)
        X = np.ndarray(values.shape, buffer=pages)
        X[:] = values
        try:
            LassoCV(n_threads=4).fit(X, values[:, 0] + values[:, 1])
        except KeyboardInterrupt:
            print("stopped")
        del X
        pages.close()
        time.sleep(0.05)
    """
    assert in_new_process(script).split() == ["stopped"] * 5


def test_a_call_does_not_wait_for_another_threads_fit(monkeypatch):
    """The first fit holds its only thread until the prediction is done."""
    problem, run, predicted = simulate(shape=(4000, 200)), _core.run, []
    model = problem.fit(l1_ratio=0.0, lambdas=1.0, n_threads=1)

    class Done(Exception):
        pass

    def predict_meanwhile(_):
        predicted.append(model.predict(problem.X))
        raise Done

    def endless(tasks, threads, lanes, _):
        return run(tasks * 2000, threads, lanes, predict_meanwhile)

    monkeypatch.setattr(_core, "run", endless)
    with pytest.raises(Done):
        simulate("multinomial", (300, 3000)).fit(l1_ratio=0.1, tol=1e-9, n_threads=1)
    assert predicted[0].shape == (4000,)


def test_a_panic_is_an_ordinary_exception_and_the_next_call_works():
    truth = _core.Outcomes(_core.Family("gaussian"), np.array([[1.0, 3.0]]))

    def score(*rows):
        return truth.score(np.array(rows, np.uint32), np.zeros((1, 1, 2)), ["mse"])

    with pytest.raises(RuntimeError, match="internal error in nestnet"):
        score(0, 99)
    assert score(0, 1).item() == 5


@pytest.mark.parametrize("fault", [ZeroDivisionError, KeyboardInterrupt])
def test_a_fit_that_fails_leaves_the_estimator_as_it_was(fault):
    def failing(curve):
        raise fault

    problem, other = simulate(), simulate(shape="wide")
    fresh, fitted = LassoCV(rule=failing), problem.fit()
    before = fingerprint(fitted)
    for model in (fresh, fitted.set_params(rule=failing)):
        with pytest.raises(fault):
            model.fit(other.X, other.y)
    assert fingerprint(fitted) == before
    with pytest.raises(NotFittedError):
        fresh.predict(other.X)


def test_an_assessment_leaves_its_model_unfitted():
    problem, model = simulate(), LassoCV(lambdas=LAMBDAS)
    before = dict(vars(model))
    nested_cv(model, problem.X, problem.y, cv=3)
    assert vars(model) == before
