"""A seeded cohort with strata, and its subjects cut into intervals."""

from itertools import pairwise
from types import SimpleNamespace

import numpy as np

LAMBDAS = [0.2, 0.08, 0.03]


def cohort(rows=150, columns=6, seed=0):
    rng = np.random.default_rng(seed)
    X, site = rng.normal(size=(rows, columns)), rng.choice(["North", "South", "West"], rows)
    death = rng.exponential(np.exp(X[:, 1] / 2 - X[:, 0]) * np.where(site == "West", 3, 1))
    lost = rng.exponential(4, rows)
    time = np.minimum(death, lost)
    return SimpleNamespace(
        X=X,
        site=site,
        time=time,
        event=death < lost,
        y=np.column_stack([time, death < lost]),
        start=time * rng.random(rows) * (rng.random(rows) < 0.6),
        weight=rng.uniform(0.5, 2, rows),
        offset=rng.normal(0, 0.3, rows),
        folds=np.arange(rows) % 4,
    )


def intervals(time, event, cuts):
    """Each row's subject and its (start, stop, event), with subject k cut at `cuts[k]`."""
    rows = []
    for k, (end, inner) in enumerate(zip(time, cuts, strict=True)):
        edges = [0, *sorted(cut for cut in inner if cut < end), end]
        rows += [(k, a, b, event[k] and b == end) for a, b in pairwise(edges)]
    table = np.array(rows, float)
    return table[:, 0].astype(int), table[:, 1:]
