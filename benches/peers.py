"""Run a peer's cross-validation on a pool of worker processes.

A worker reads the problem from a directory of column-major doubles, prints its version, and
then answers one JSON line with another. A request lists tasks: fit the first `lambdas`
penalties `without` some folds, and return the first of those folds' summed loss at each. With
`save`, the last fit is written to `path`, as λ x outputs x (intercept, coefficients).

Workers time themselves, so neither start-up nor messages count against a peer.
"""

from __future__ import annotations

import json
import os
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import cache
from pathlib import Path

import numpy as np
from scipy import sparse

from measure import CORES, Run
from optimality import Solutions
from workloads import N_FOLDS, Problem, Spec

HERE = Path(__file__).parent
RSCRIPT = os.environ.get("NESTNET_RSCRIPT", "Rscript")
ADELIE_PYTHON = os.environ.get("NESTNET_ADELIE_PYTHON", sys.executable)


class PeerPool:
    """One peer's workers, each holding the problem, with the jobs as methods."""

    def __init__(
        self, workers: list[subprocess.Popen], directory: Path, spec: Spec, problem: Problem
    ) -> None:
        self._workers, self._directory, self._spec = workers, directory, spec
        self._n_lambdas = len(problem.grid)
        self.version: str = {_receive(worker)["version"] for worker in workers}.pop()
        # Load code and warm caches before anything is timed.
        self._run([{"without": [0], "lambdas": 2}] * len(workers))

    def nested(self) -> Run:
        """Tune and refit without each outer fold, and on all rows: 111 paths."""
        seconds, losses = self._tune_and_refit([[k] for k in range(N_FOLDS)] + [[]])
        return Run(seconds, sum(loss[-1] for loss in losses[:-1]) / self._spec.rows)

    def fit(self) -> Run:
        """Tune on the folds and refit on all rows: 11 paths."""
        return Run(self._tune_and_refit([[]])[0])

    def path(self, *, save: bool = False) -> Run:
        """Fit one path on all rows."""
        return Run(self._run([{"without": [], "lambdas": self._n_lambdas}], save=save)[0])

    def solutions(self) -> Solutions:
        """Return the path on all rows, as far as the peer solved it."""
        self.path(save=True)
        outputs = self._spec.outputs
        path = np.fromfile(self._directory / "path").reshape(-1, outputs, 1 + self._spec.columns)
        return Solutions(path[..., 0], path[..., 1:])

    def _tune_and_refit(self, held_out: list[list[int]]) -> tuple[float, list[list[float]]]:
        """Without each list of folds, tune on the others and refit down to the chosen λ."""
        tuning = [
            {"without": [k, *outer], "lambdas": self._n_lambdas}
            for outer in held_out
            for k in range(N_FOLDS)
            if k not in outer
        ]
        tuning_seconds, losses = self._run(tuning)
        # A peer that stops early keeps its last solution for the smaller penalties.
        curves = (np.pad(loss, (0, self._n_lambdas - len(loss)), "edge") for loss in losses)
        refits = []
        for outer in held_out:
            curve = sum(next(curves) for _ in range(N_FOLDS - len(outer)))
            refits.append({"without": outer, "lambdas": int(np.argmin(curve)) + 1})
        refit_seconds, losses = self._run(refits)
        return tuning_seconds + refit_seconds, losses

    def _run(self, tasks: list[dict], *, save: bool = False) -> tuple[float, list[list[float]]]:
        """Deal the tasks out evenly; return the slowest worker's time and each task's losses."""
        workers = self._workers[: len(tasks)]
        for k, worker in enumerate(workers):
            request = {"tasks": tasks[k :: len(workers)], "save": save}
            print(json.dumps(request), file=worker.stdin, flush=True)
        replies = [_receive(worker) for worker in workers]
        losses: list = [None] * len(tasks)
        for k, reply in enumerate(replies):
            losses[k :: len(workers)] = reply["losses"]
        return max(reply["seconds"] for reply in replies), losses


@contextmanager
def start(peer: str, spec: Spec, problem: Problem, processes: int) -> Iterator[PeerPool]:
    """Start `processes` workers, which share the cores between them as BLAS threads."""
    threads = str(CORES // processes)
    environment = os.environ | dict.fromkeys(
        ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"), threads
    )
    with ExitStack() as stack:
        directory = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        _write_problem(directory, spec, problem)
        script = HERE / ("peer_worker.R" if peer == "glmnet" else "peer_worker.py")
        command = [_interpreter(peer), script, directory, peer]
        workers = []
        for _ in range(processes):
            worker = subprocess.Popen(
                command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True, env=environment
            )
            workers.append(stack.enter_context(worker))
            stack.callback(worker.kill)
        yield PeerPool(workers, directory, spec, problem)


def installed(peers: Sequence[str]) -> list[str]:
    """Return those of `peers` that can be run here."""
    return [peer for peer in peers if _is_installed(peer)]


@cache
def _is_installed(peer: str) -> bool:
    if peer == "glmnet":
        probe = ["-e", "library(glmnet); library(jsonlite)"]
    else:
        probe = ["-c", f"from importlib.metadata import version; version({peer!r})"]
    program = shutil.which(_interpreter(peer))
    check = program and subprocess.run([program, *probe], capture_output=True, check=False)
    if check and check.returncode == 0:
        return True
    print(f"Skipping {peer}: {_interpreter(peer)} cannot load it.", file=sys.stderr)
    return False


def _interpreter(peer: str) -> str:
    return {"glmnet": RSCRIPT, "adelie": ADELIE_PYTHON}.get(peer, sys.executable)


def _receive(worker: subprocess.Popen) -> dict:
    line = worker.stdout.readline()
    if not line:
        raise RuntimeError(f"The {worker.args[-1]} worker stopped; its error is printed above.")
    return json.loads(line)


def _write_problem(directory: Path, spec: Spec, problem: Problem) -> None:
    arrays, is_sparse = problem._asdict(), sparse.issparse(problem.X)
    if is_sparse:
        X = problem.X.tocsc()
        arrays |= {"X": X.data, "rows": X.indices, "starts": X.indptr}
    for name, array in arrays.items():
        np.ascontiguousarray(array.T, dtype=float).tofile(directory / name)
    header = {"family": spec.family, "l1_ratio": spec.l1_ratio, "shape": problem.X.shape}
    (directory / "problem.json").write_text(json.dumps(header | {"sparse": is_sparse}))
