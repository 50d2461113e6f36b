"""The small problems that the tests of intervals share."""

import numpy as np

from tests.support.problems import LAMBDAS, simulate

ROWS = 90
ORDER = np.arange(ROWS)
QUICK = {"lambdas": LAMBDAS, "n_threads": 1}
GROUPS = np.random.default_rng(0).permutation(ORDER % 36)


def small(family="gaussian", **keywords):
    return simulate(family, (ROWS, 6), **keywords)


def interval(problem, settings=None, **keywords):
    return problem.assess(QUICK | (settings or {}), **{"interval": 0.95} | keywords).interval
