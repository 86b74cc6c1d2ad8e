"""The exact solver's shortcuts. Each figure is a group's geometric mean of CPU milliseconds."""

import math
import time
from functools import cache

import numpy as np

from benchmarks.measure import compute_geometric_mean
from benchmarks.speed_cases import FLAT, SMALL, SUITE, Case, create_adbench_loader
from ocsvm_cli.kernels import Kernel
from ocsvm_cli.kernels.operator import KernelOperator
from ocsvm_cli.kernels.passes import multiply_kernel
from ocsvm_cli.solver import Problem, solve

COVER, CAMPAIGN = (create_adbench_loader(name, 15_000) for name in ("10_cover", "5_campaign"))
GROUPS = {
    "wide kernel": [SUITE[1], SUITE[2], Case("cover", COVER, 0.6)],
    "36 columns": [SUITE[9]],
    "medium kernel": [
        Case("magic.gamma", create_adbench_loader("22_magic.gamma"), 0.1, gamma_factor=5),
        Case("shuttle", create_adbench_loader("32_shuttle", 35_000), 0.03, gamma_factor=6),
    ],
    "narrow": [SUITE[3], SUITE[5], Case("cover", COVER, 0.05, gamma=1.6)],
    "flat": [FLAT[0], FLAT[1], FLAT[4]],
    "one-hot": [
        Case("campaign", CAMPAIGN, 0.02, gamma_factor=4),
        Case("indicators", lambda _: np.random.default_rng(1).random((8000, 200)) < 0.04, 0.2),
    ],
    "1,000 rows": SMALL,
}
MIN_TOTAL_SECONDS = 0.06


def create_float64_operator(kernel, table, indices):
    return KernelOperator(kernel, table, indices, table)


def multiply_both_triangles(kernel, rows, weights, sparse):
    return multiply_kernel(kernel, rows, rows, weights, sparse=sparse)


KERNELS, SOLVER = "ocsvm_cli.kernels", "ocsvm_cli.solver"
RULES = {
    "float32": {f"{SOLVER}.variables.create_operator": create_float64_operator},
    "k-d order": {f"{SOLVER}.variables.compute_spatial_order": lambda rows: np.arange(len(rows))},
    "bounding boxes": {f"{KERNELS}.passes.compute_cutoffs": lambda *_: None},
    "sparse centers": {f"{KERNELS}.passes.MIN_SPARSE_COLUMNS": math.inf},
    "clusters": {f"{KERNELS}.screening.CLUSTERING_OVERHEAD": math.inf},
    "Nyström sums": {f"{KERNELS}.low_rank.MIN_FITTING_COST": math.inf},
    "dot products": {f"{KERNELS}.sums.MIN_FACTORED_COLUMNS": math.inf},
    "symmetry": {f"{KERNELS}.passes.multiply_symmetric": multiply_both_triangles},
    "bound updates": {f"{KERNELS}.screening.compute_change_bounds": lambda *_: -1.0},
    "dither": {f"{SOLVER}.initialization.DITHER_AMPLITUDE": 0},
    "coarse corrections": {f"{SOLVER}.initialization.MAX_COARSE_ROUNDS": 0},
    "shrinking": {f"{SOLVER}.working_set.MAX_SHRINKING_GAP": 0},
    "cached bounds": {f"{SOLVER}.smo.ColumnCache.compute_lower_bounds": lambda *_: 0.0},
    "Gauss-Seidel": {f"{SOLVER}.working_set.is_nearly_diagonal": lambda *_: False},
    "Newton blocks": {f"{SOLVER}.working_set.solve_overlapping_blocks": lambda *_: None},
    "batched pivots": {f"{SOLVER}.newton.PENDING_UPDATE_COUNT": 1},
    "final block": {f"{SOLVER}.exact.MAX_NEWTON_SIZE": 0},
}


@cache
def load_problem(case, data_directory):
    """Return the problem of `case`, after one solve that loads the compiled code."""
    rows, gamma = case.load_rows(data_directory / "adbench")
    solve(problem := Problem(rows, None, case.nu, Kernel("rbf", gamma)))
    return problem


def measure_milliseconds(problem):
    """Return the least CPU time of a few solves, or infinity if they do not converge."""
    times = []
    while sum(times) < MIN_TOTAL_SECONDS:
        started = time.process_time()
        if not solve(problem).certificate.converged:
            return math.inf
        times.append(time.process_time() - started)
    return 1000 * min(times)


def measure_suite(data_directory):
    return {
        name: compute_geometric_mean(
            [measure_milliseconds(load_problem(case, data_directory)) for case in cases]
        )
        for name, cases in GROUPS.items()
    }
