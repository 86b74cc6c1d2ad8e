"""A primal active-set method for a dense block, by principal pivoting (the sweep operator).

The tableau is the KKT matrix [[K + diag(damping), 1], [1ᵀ, 0]], swept on the free variables and on
the multiplier of Σα. Only its upper triangle is current. Each sweep is a rank-1 update; these are
collected in `pending` and applied together, at the speed of a matrix product.
"""

import numpy as np

from ocsvm_cli.arrays import Floats
from ocsvm_cli.kernels.compiled.jit import compile_function, compile_helper
from ocsvm_cli.kernels.compiled.simd import load_vector, store_vector

LANE_COUNT = 8
STRIP_WIDTH = 4 * LANE_COUNT
"""The tableau's width is a multiple of this."""
RHS, BASE, DIAGONAL, IS_SWEPT = range(4)
"""The rows of `state`. For a swept variable, BASE − RHS is its value at the minimum over the swept
variables; for any other, RHS is its margin there."""


@compile_helper
def apply_pending_updates(
    target: Floats, offset: int, pending: Floats, factors: Floats, count: int, row: int, start: int
) -> None:
    """Apply `count` pending updates to one strip of tableau row `row`, at `offset` in `target`."""
    a, b = load_vector(target, offset), load_vector(target, offset + LANE_COUNT)
    c, d = load_vector(target, offset + 16), load_vector(target, offset + 24)
    for update in range(count):
        factor, source = factors[np.uintp(row), update], update * pending.shape[1] + start
        a += load_vector(pending, source) * factor
        b += load_vector(pending, source + LANE_COUNT) * factor
        c += load_vector(pending, source + 16) * factor
        d += load_vector(pending, source + 24) * factor
    store_vector(target, offset, a)
    store_vector(target, offset + LANE_COUNT, b)
    store_vector(target, offset + 16, c)
    store_vector(target, offset + 24, d)


@compile_helper
def sweep_variable(
    tableau: Floats, pending: Floats, factors: Floats, state: Floats, count: int, pivot: int
) -> int:
    """Sweep `pivot` in or out, after `count` pending updates, and return their new count."""
    size, width = tableau.shape
    if count == len(pending):
        for start in range(0, size, STRIP_WIDTH):
            for row in range(min(start + STRIP_WIDTH, size)):
                apply_pending_updates(
                    tableau, row * width + start, pending, factors, count, row, start
                )
        count = 0
    slot, j = np.uintp(count), np.uintp(pivot)
    for index in range(size):
        pending[slot, index] = tableau[index, j] if index < pivot else tableau[j, index]
    for start in range(0, size, STRIP_WIDTH):
        offset = count * pending.shape[1] + start
        apply_pending_updates(pending, offset, pending, factors, count, pivot, start)
    inverse, rhs = 1 / state[DIAGONAL, j], state[RHS, j]
    sign = -1.0 if state[IS_SWEPT, j] else 1.0
    for index in range(size):
        ratio = pending[slot, index] * inverse
        factors[index, slot] = -ratio
        state[RHS, index] -= ratio * rhs
        state[DIAGONAL, index] -= ratio * pending[slot, index]
        if index < pivot:
            tableau[index, j] = sign * ratio
        else:
            tableau[j, index] = sign * ratio
    for update in range(count + 1):  # row and column `pivot` are now current
        pending[update, j] = factors[j, update] = 0.0
    state[RHS, j], state[DIAGONAL, j] = sign * rhs * inverse, -inverse
    state[IS_SWEPT, j] = 1 - state[IS_SWEPT, j]
    return count + 1


@compile_function
def run_pivoting(
    tableau: Floats,
    pending: Floats,
    factors: Floats,
    state: Floats,
    alpha: Floats,
    upper_bounds: Floats,
    margins: Floats,
    damping: Floats,
    tolerance: float,
    max_pivots: int,
) -> int:
    """Minimize over `alpha` with its sum fixed, and a proximal term with weights `damping`.

    `tableau` has K in its first len(alpha) rows and columns, and one more row. `pending`,
    `factors` and `state` are zeroed buffers. Returns the pivot count.
    """
    size = len(alpha)
    first = 0
    for index in range(size):
        tableau[index, size] = 1.0
        state[RHS, index], state[BASE, index] = margins[index], alpha[index]
        state[DIAGONAL, index] = tableau[index, index] + damping[index]
        first = index if 0 < alpha[index] < upper_bounds[index] else first
    count = cursor = pivot_count = size - size  # a literal would compile the sweep twice
    while pivot_count < max_pivots:
        pivot = -1
        if pivot_count < 2:
            pivot = size if pivot_count else first
        while pivot < 0 and cursor < size:  # sweep the variables that are free at the start
            is_free = 0 < alpha[cursor] < upper_bounds[cursor]
            if is_free and cursor != first and state[DIAGONAL, cursor] > damping[cursor] / 2:
                pivot = cursor
            cursor += 1
        if pivot < 0:
            length = 1.0
            for index in range(size):
                target = state[BASE, index] - state[RHS, index]
                bound = min(max(target, 0.0), upper_bounds[index])
                # With one variable swept, its diagonal is 0 and it cannot move.
                if (bound != target) & (state[IS_SWEPT, index] > 0) & (state[DIAGONAL, index] < 0):
                    ratio = (bound - alpha[index]) / (target - alpha[index])
                    if ratio < length:
                        pivot, length = index, ratio
            for index in range(size):
                step = state[BASE, index] - state[RHS, index] - alpha[index]
                moved = alpha[index] + length * state[IS_SWEPT, index] * step
                alpha[index] = min(max(moved, 0.0), upper_bounds[index])
            if pivot >= 0:
                target = state[BASE, pivot] - state[RHS, pivot]
                alpha[pivot] = state[BASE, pivot] = upper_bounds[pivot] if target > 0 else 0.0
                state[RHS, pivot] = alpha[pivot] - target
        if pivot < 0:
            max_violation = tolerance
            for index in range(size):
                violation = state[RHS, index] if alpha[index] > 0 else -state[RHS, index]
                # Swept variables and directions of negative curvature fail the second test.
                if violation > max_violation and state[DIAGONAL, index] > damping[index] / 2:
                    pivot, max_violation = index, violation
        if pivot < 0:
            break
        count = sweep_variable(tableau, pending, factors, state, count, pivot)
        pivot_count += 1
    return pivot_count
