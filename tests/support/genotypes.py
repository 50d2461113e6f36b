"""Seeded genotype calls, and problems on them."""

import numpy as np

from nestnet import Genotypes

from .problems import Problem, _response


def dosages(rows, columns, missing=0.03, seed=0):
    """Linked calls of common and rare variants, with NaN for a missing one."""
    rng = np.random.default_rng(seed)
    frequency = np.r_[0.3, 0.4, 0.5, rng.uniform(0.02, 0.98, columns)][:columns]
    draws = rng.random((2, rows, columns))
    draws[:, :, 4:] = np.where(rng.random((2, rows, 1)) < 0.4, draws[:, :, 3:-1], draws[:, :, 4:])
    calls = (draws < frequency).sum(axis=0).astype(float)
    return np.where(rng.random(calls.shape) < missing, np.nan, calls)


def genetic(family="gaussian", shape=(150, 300), *, missing=0.03, weights=False, seed=0):
    """A problem on `Genotypes`, whose first three variants carry signal."""
    rng, calls = np.random.default_rng(seed + 1), dosages(*shape, missing, seed)
    signal = np.nan_to_num(calls[:, :3] - 1) @ [1.3, -1.1, 0.9]
    y = _response(family, signal, rng)
    sample_weight = rng.uniform(0.5, 2.5, len(y)) if weights else None
    return Problem(family, Genotypes.from_array(calls), y, sample_weight)
