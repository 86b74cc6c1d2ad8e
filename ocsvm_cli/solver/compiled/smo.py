"""SMO with LIBSVM's second-order working set selection, and coordinate descent."""

from typing import Any

import numpy as np

from ocsvm_cli.arrays import Floats, Ints, Reals
from ocsvm_cli.kernels.compiled.jit import compile_function, compile_helper
from ocsvm_cli.kernels.compiled.simd import (
    enumerate_lanes,
    fill_lanes,
    get_lane_count,
    load_vector,
    reduce_max,
    select_less,
    select_max,
    store_vector,
)
from ocsvm_cli.kernels.compiled.tile import evaluate_row, exponentiate_vectors
from ocsvm_cli.kernels.kernel import KernelParameters

GRADIENT, DIAGONAL, AT_UPPER, AT_ZERO = range(4)
"""The rows of `state`. The last two hold ∞ for a variable at that bound, and otherwise 0."""


@compile_helper
def find_lane_argmax(maxima: Any, starts: Any) -> int:
    """Return the last index of the maximum, from each lane's maximum and its vector's start."""
    indices = starts + enumerate_lanes(starts)
    return int(reduce_max(select_less(maxima, reduce_max(maxima), 0.0, indices)))


@compile_function
def run_smo(
    parameters: KernelParameters,
    panels: Reals,
    rows: Reals,
    columns: Reals,
    slots: Ints,
    state: Reals,
    alpha: Floats,
    upper_bounds: Floats,
    gradient_unit: float,
    min_curvature: float,
    tolerance: float,
    max_steps: int,
) -> int:
    """Update pairs of `alpha` until the KKT violation is at most `tolerance`.

    Returns the step count. The gradient in `state` and `tolerance` are in multiples of
    `gradient_unit`. `columns[slots[i]]` caches kernel column i, where `slots[i]` is not −1; the
    last entry of `slots` counts the cached columns.
    """
    lane_count, width = get_lane_count(rows), state.shape[1]
    zero = fill_lanes(state, 0.0)
    for index in range(width):
        padding = index >= len(alpha)
        state[AT_UPPER, index] = np.inf if padding or alpha[index] >= upper_bounds[index] else 0.0
        state[AT_ZERO, index] = np.inf if padding or alpha[index] <= 0 else 0.0
    step_count, change = 0, 0.0
    i = j = column_i = column_j = 0
    while True:
        # Apply the last step, and find the variable whose increase descends fastest.
        best, best_start, highest, start_lanes = zero - np.inf, zero, zero - np.inf, zero
        for start in range(0, width, lane_count):
            gradient = load_vector(state, start)
            if step_count:
                values_i = load_vector(columns, column_i + start)
                difference = values_i - load_vector(columns, column_j + start)
                gradient += difference * change
                store_vector(state, start, gradient)
            descent = zero - gradient - load_vector(state, AT_UPPER * width + start)
            best_start = select_less(descent, best, best_start, start_lanes)
            best = select_max(descent, best)
            highest = select_max(gradient - load_vector(state, AT_ZERO * width + start), highest)
            start_lanes += lane_count
        violation = reduce_max(highest) + reduce_max(best)
        if not violation > tolerance or step_count >= max_steps:
            return step_count
        i = find_lane_argmax(best, best_start)
        for side in range(2):
            index = j if side else i
            if slots[index] < 0:
                slots[index] = slots[-1]
                slots[-1] += 1
                column = columns[slots[index]]
                evaluate_row(panels, rows[index], parameters, column)
                exponentiate_vectors(column, len(panels), parameters[0])
            if side:
                break
            # Find the variable whose decrease, paired with i, lowers the objective most.
            column_i = slots[i] * width
            gradient_i, diagonal_i = state[GRADIENT, i], state[DIAGONAL, i]
            best, best_start, start_lanes = zero, zero, zero
            for start in range(0, width, lane_count):
                slope = load_vector(state, start) - load_vector(state, AT_ZERO * width + start)
                slope = select_max(slope - gradient_i, 0.0)
                curvature = load_vector(state, DIAGONAL * width + start) + diagonal_i
                curvature += load_vector(columns, column_i + start) * -2.0
                gain = slope * slope / select_max(curvature, min_curvature)
                best_start = select_less(gain, best, best_start, start_lanes)
                best = select_max(gain, best)
                start_lanes += lane_count
            if not reduce_max(best) > 0:
                return step_count
            j = find_lane_argmax(best, best_start)
        column_j = slots[j] * width
        pair_curvature = state[DIAGONAL, i] + state[DIAGONAL, j] - 2.0 * columns[slots[i], j]
        pair_slope = gradient_unit * (state[GRADIENT, j] - state[GRADIENT, i])
        room = upper_bounds[i] - alpha[i]
        step = min(pair_slope / max(pair_curvature, min_curvature), room, alpha[j])
        alpha[i] = upper_bounds[i] if step == room else min(alpha[i] + step, upper_bounds[i])
        alpha[j] -= step
        state[AT_UPPER, i] = np.inf if alpha[i] >= upper_bounds[i] else 0.0
        state[AT_ZERO, j] = np.inf if alpha[j] <= 0 else 0.0
        state[AT_ZERO, i] = state[AT_UPPER, j] = 0.0
        change = step / gradient_unit
        step_count += 1


@compile_function
def descend_coordinates(
    matrix: Reals,
    margins: Reals,
    alpha: Floats,
    upper_bounds: Floats,
    tolerance: float,
    max_passes: int,
) -> None:
    """Minimize over each variable in turn, at a fixed ρ, for a matrix with a unit diagonal."""
    for pass_index in range(max_passes):
        has_changed = False
        for index in range(len(alpha)):
            value = min(max(alpha[index] - margins[index], 0.0), upper_bounds[index])
            change = value - alpha[index]
            if max(change, -change) > (tolerance if pass_index else 0.0):
                alpha[index], has_changed = value, True
                for start in range(0, len(margins), get_lane_count(matrix)):
                    values = load_vector(matrix, index * len(margins) + start)
                    store_vector(margins, start, load_vector(margins, start) + values * change)
        if not has_changed:
            break
