"""Serve one Python peer: `peer_worker.py DIRECTORY PEER`. `peers.py` gives the protocol."""

from __future__ import annotations

import json
import os
import sys
import time
from functools import partial
from importlib import metadata
from pathlib import Path
from typing import Any

import numpy as np
from scipy import sparse, special

from optimality import Matrix, cox_deviance
from peer_groups import GROUP_SOLVERS
from peer_solvers import SOLVERS, Fit, best_order


class Worker:
    """A problem in memory, and the peer that fits it."""

    def __init__(self, directory: Path, peer: str) -> None:
        self.directory, self.solve = directory, SOLVERS.get(peer)
        header = json.loads((directory / "problem.json").read_text())
        self.family, self.l1_ratio = header["family"], header["l1_ratio"]
        if header["group_size"] > 1 or header["joint"]:
            self.solve = partial(GROUP_SOLVERS[peer], size=header["group_size"])
        self.folds = self._read("folds")
        self.y = self._read("y").reshape(len(self.folds), -1, order="F").squeeze()
        if header["sparse"]:
            arrays = self._read("X"), *(self._read(a).astype(np.int32) for a in ("rows", "starts"))
            self.X = sparse.csc_array(arrays, shape=header["shape"])
        else:
            dtype = np.int8 if header["calls"] else float
            self.X = self._read("X").reshape(header["shape"], order="F")
            self.X = np.asarray(self.X, dtype, best_order(peer, *self.X.shape))
        if header["categories"]:
            self.X = _frame(self.X, header["categories"])

    def answer(self, request: dict) -> dict:
        """Run a request's tasks, timing everything from the choice of rows to the losses."""
        losses, grids, start = [], [], time.perf_counter()
        for task in request["tasks"]:
            train = np.ones(len(self.folds), dtype=bool)
            for fold in task["without"]:
                train &= self.folds != fold
            grid = np.array(task["lambdas"]) if task["lambdas"] else None
            fit = self.solve(self._rows(train), self.y[train], self.family, self.l1_ratio, grid)
            losses.append(self._loss(fit, train, task["without"][0]) if task["without"] else [])
            grids.append(fit.lambdas)
        seconds = time.perf_counter() - start
        if request["save"]:
            coef = np.linalg.multi_dot(fit.factors) if len(fit.factors) > 1 else fit.factors[0]
            np.vstack([fit.intercept, coef]).T.tofile(self.directory / "path")
        return {
            "seconds": seconds,
            "losses": list(map(list, losses)),
            "grids": list(map(list, grids)),
        }

    def _read(self, name: str) -> np.ndarray:
        return np.fromfile(self.directory / name)

    def _rows(self, mask: np.ndarray) -> Matrix:
        if not isinstance(self.X, np.ndarray) or self.X.flags.c_contiguous:
            return self.X[mask]
        return self.X.T.take(np.flatnonzero(mask), axis=1, mode="clip").T

    def _loss(self, fit: Fit, train: np.ndarray, fold: int) -> np.ndarray:
        """Return the fold's summed loss at each λ, on the scale of nestnet's default scoring."""
        test = self.folds == fold
        if self.family == "cox":
            eta, both = fit.predict(self.X), train | test
            return cox_deviance(self.y[both], eta[both]) - cox_deviance(self.y[train], eta[train])
        y, eta = self.y[test, None], fit.predict(self._rows(test))
        if eta.shape[1] > len(fit.lambdas):
            eta = eta.reshape(len(eta), len(fit.lambdas), -1)
            if self.family == "gaussian":
                return ((y - eta) ** 2).mean(axis=2).sum(axis=0)
            logs = special.log_softmax(eta, axis=2)
            return -np.take_along_axis(logs, y[..., None].astype(int), 2).sum(axis=(0, 2))
        if self.family == "gaussian":
            return ((y - eta) ** 2).sum(axis=0)
        if self.family == "binomial":
            return (np.log1p(np.exp(eta)) - y * eta).sum(axis=0)
        return 2 * (y * (np.log(np.maximum(y, 1)) - eta) - y + np.exp(eta)).sum(axis=0)


def _frame(X: np.ndarray, categories: int) -> Any:
    """Return a pandas frame, given X whose last columns are the codes of categories."""
    import pandas as pd

    frame = pd.DataFrame(X).add_prefix("x")
    return frame.astype(dict.fromkeys(frame.columns[-categories:], "category"))


def main(directory: str, peer: str) -> None:
    """Announce the peer's version, then answer requests until the input closes."""
    if peer == "adelie" and hasattr(os, "sched_getaffinity"):
        cores = os.sched_getaffinity(0)
        import adelie  # noqa: F401

        os.sched_setaffinity(0, cores)  # The import pins every worker to the same core.
    worker = Worker(Path(directory), peer)
    print(json.dumps({"version": metadata.version(peer)}), flush=True)
    for line in sys.stdin:
        print(json.dumps(worker.answer(json.loads(line))), flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
