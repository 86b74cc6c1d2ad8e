"""Two ways for an RBF sum to do less than all columns of all centers, for one panel of queries."""

from typing import Any

import numpy as np

from ocsvm_cli.arrays import Ints, Reals
from ocsvm_cli.kernels.compiled.jit import compile_function, compile_helper
from ocsvm_cli.kernels.compiled.simd import (
    fill_lanes,
    get_lane_count,
    load_vector,
    multiply_add,
    reduce_max,
    select_max,
    select_min,
    store_vector,
)
from ocsvm_cli.kernels.kernel import NEGLIGIBLE_DISTANCE

type SparseRows = tuple[Reals, Ints, Ints, Reals]
"""An origin; the start of each row's entries; and each entry's offset in a panel, and its value."""


@compile_helper
def select_near_centers(
    panel: Reals, center_panels: Reals, start: int, count: int, buffer: Reals, indices: Ints
) -> int:
    """List in `indices` those of `count` centers from `start` that are near the panel's box."""
    lane_count, zero = get_lane_count(panel), fill_lanes(load_vector(panel, 0), 0.0)
    for column in range(len(panel)):
        x = load_vector(panel, column * lane_count)
        low, high = -reduce_max(zero - x), reduce_max(x)
        for j in range(0, count, lane_count):
            center = load_vector(center_panels, (start + j) * len(panel) + column * lane_count)
            gap = center - select_min(select_max(center, low), high)
            total = load_vector(buffer, j) if column else zero
            store_vector(buffer, j, multiply_add(gap, gap, total))
    near_count = 0
    for j in range(count):
        indices[np.uintp(near_count)] = start + j
        near_count += buffer[0, j] < NEGLIGIBLE_DISTANCE
    return near_count


@compile_function
def compress_rows(rows: Reals, max_size: float, sparse: SparseRows) -> None:
    """Fill `sparse` with the entries in which each row c differs from the origin o.

    ‖x − c‖² = ‖x − o‖² + bias + 2 (o − c)·x. A row's values are its bias and an even number of
    those factors. If its terms exceed `max_size` they could cancel, and it gets no values.
    """
    origin, starts, offsets, values = sparse
    for row in range(len(rows)):
        first, stop, bias, size = starts[row], starts[row] + 1, 0.0, 0.0
        for column in range(len(origin)):
            offsets[np.uintp(stop)] = column
            stop += rows[row, column] != origin[column]
        for entry in range(first + 1, stop):
            center, base = rows[row, offsets[entry]], origin[offsets[entry]]
            offsets[entry] *= get_lane_count(rows)
            values[entry] = 2 * (base - center)
            bias += (center - base) * (center + base)
            size += np.abs(center - base) * (np.abs(center) + np.abs(base))
        values[first], offsets[stop], values[stop] = bias, 0, 0.0
        starts[row + 1] = first + ((stop - first) | 1) * (size <= max_size)


@compile_helper
def compute_squared_distances(panel: Reals, row: Reals) -> Any:
    total = fill_lanes(load_vector(panel, 0), 0.0)
    for column in range(len(row)):
        difference = load_vector(panel, column * get_lane_count(panel)) - row[column]
        total = multiply_add(difference, difference, total)
    return total


@compile_helper
def evaluate_sparse_panel(
    panel: Reals, centers: Reals, sparse: SparseRows, start: int, count: int, buffer: Reals
) -> None:
    """As `evaluate_panel`, for the centers of `compress_rows`."""
    origin, starts, offsets, values = sparse
    norms = compute_squared_distances(panel, origin)
    for j in range(count):
        first, stop = starts[np.uintp(start + j)], starts[np.uintp(start + j + 1)]
        a, b = norms, fill_lanes(norms, values[np.uintp(first)])
        for entry in range(first + 1, stop, 2):
            even, odd = np.uintp(entry), np.uintp(entry + 1)
            a = multiply_add(load_vector(panel, offsets[even]), values[even], a)
            b = multiply_add(load_vector(panel, offsets[odd]), values[odd], b)
        total = a + b if stop > first else compute_squared_distances(panel, centers[start + j])
        store_vector(buffer, j * get_lane_count(panel), total)
