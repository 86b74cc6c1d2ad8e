"""The compiled loop of `MarginalKernel`. Importing this module imports Numba."""

import math

from ocsvm_cli.arrays import Floats, Ints
from ocsvm_cli.kernels.compiled.jit import compile_function

MIN_EXPONENT = -35.0
"""A term this far under the largest is under the rounding error of the sum."""


@compile_function
def subtract_projections(
    distances: Floats,
    center_gradients: Floats,
    columns: Ints,
    factors: Floats,
    offsets: Floats,
    buffer: Floats,
) -> None:
    """Subtract ‖factors[i] @ center_gradients[columns[i], j] − offsets[i]‖² from distances[i, j].

    Each of `factors` is lower triangular. `buffer` holds a chunk of the centers.
    """
    center_count = distances.shape[1]
    for start in range(0, center_count, len(buffer)):
        size = min(len(buffer), center_count - start)
        for i in range(len(columns)):
            row = distances[i, start : start + size]
            for a in range(columns.shape[1]):
                offset = offsets[i, a]
                for j in range(size):
                    buffer[j] = -offset
                for b in range(a + 1):
                    factor = factors[i, a, b]
                    gradients = center_gradients[columns[i, b], start : start + size]
                    for j in range(size):
                        buffer[j] += factor * gradients[j]
                for j in range(size):
                    row[j] -= buffer[j] * buffer[j]


@compile_function
def sum_exponentials(
    distances: Floats,
    gamma: float,
    log_weights: Floats,
    self_indices: Ints,
    self_log_weights: Floats,
    log_sums: Floats,
) -> None:
    """Write log Σⱼ exp(log_weights[j] − γ distances[i, j]) to `log_sums`; overwrite `distances`.

    Query i has `self_log_weights[i]` for the center `self_indices[i]`, unless that is −1.
    """
    for i in range(len(distances)):
        row, self_index = distances[i], self_indices[i]
        self_exponent = self_log_weights[i] - gamma * max(row[self_index], 0.0)
        for j in range(len(row)):
            row[j] = log_weights[j] - gamma * max(row[j], 0.0)
        if self_index >= 0:
            row[self_index] = self_exponent
        peak, total = -math.inf, 0.0
        for j in range(len(row)):
            if row[j] > peak + MIN_EXPONENT:
                if row[j] > peak:
                    total, peak = total * math.exp(peak - row[j]), row[j]
                total += math.exp(row[j] - peak)
        log_sums[i] = peak + math.log(total)
