"""A run's memory is estimated before it starts, and kept within what is free."""

import re
import sys

import pytest

from nestnet import LassoCV, _batches, _resources, nested_cv_many

from .support.problems import simulate
from .test_many import targets
from .test_threads import in_new_process

linux = pytest.mark.skipif(sys.platform != "linux", reason="needs an address-space cap")
CAPPED = """
    import psutil, resource
    from nestnet import _core

    def cap(spare):
        limit = psutil.Process().memory_info().vms + spare
        resource.setrlimit(resource.RLIMIT_AS, (limit, resource.getrlimit(resource.RLIMIT_AS)[1]))

    run, lanes = _core.run, []
    _core.run = lambda *given: lanes.append(given[2]) or run(*given)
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
    from nestnet import _resources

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
    problem, assess, sizes = simulate(shape=(4000, 8)), _batches.assess, []

    def counted(model, engine, *rest):
        sizes.append(engine.data.targets)
        return assess(model, engine, *rest)

    def scores():
        sizes.clear()
        results = nested_cv_many(LassoCV(), problem.X, targets(problem, 12), cv=4)
        return [result.score for result in results]

    monkeypatch.setattr(_batches, "assess", counted)
    expected = scores()
    assert sizes == [12]
    monkeypatch.setattr(_resources, "free_memory", lambda threads: 3 << 20)
    assert scores() == expected
    assert 1 < max(sizes) < 12
