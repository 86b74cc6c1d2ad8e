"""Two ways for an RBF sum to do less than all columns of all centers, for one panel of queries."""

from typing import Any

import numpy as np

from ocsvm_cli.arrays import Ints, Reals
from ocsvm_cli.kernels.compiled import simd
from ocsvm_cli.kernels.compiled.jit import compile_function, compile_helper
from ocsvm_cli.kernels.compiled.simd import fill_lanes, get_lane_count, load_vector, store_vector
from ocsvm_cli.kernels.kernel import UNROLL

type SparseRows = tuple[Reals, Ints, Ints, Reals]
"""An origin; the start of each row's entries; and each entry's offset in a panel, and its value."""


@compile_helper
def store_bounding_box(panel: Reals, boxes: Reals, index: int) -> None:
    """Write each column's minimum and maximum to the box at `index`."""
    for column in range(len(panel)):
        values, slot = load_vector(panel, column * panel.shape[1]), index * len(panel) + column
        boxes[2 * slot] = -simd.reduce_max(values * -1.0)
        boxes[2 * slot + 1] = simd.reduce_max(values)


@compile_helper
def select_near(
    boxes: Reals,
    index: int,
    near: tuple[Reals, Reals],
    start: int,
    size: int,
    buffer: Reals,
    selected: Ints,
) -> int:
    """List those of `size` centers from `start` that are near box `index`; return their count.

    `near` has the centers' panels, and the squared distance from which each center is omitted.
    The list is padded to a multiple of `UNROLL`, with an index past the last center.
    """
    panels, cutoffs = near
    column_count, lane_count, count = panels.shape[1], get_lane_count(panels), 0
    for offset in range(0, size, lane_count):
        excess = load_vector(cutoffs, start + offset) * -1.0
        for column in range(column_count):
            slot = 2 * (index * column_count + column)
            center = load_vector(panels, (start + offset) * column_count + column * lane_count)
            gap = center - simd.select_min(simd.select_max(center, boxes[slot]), boxes[slot + 1])
            excess += gap * gap
        store_vector(buffer, offset, excess)
    for offset in range(0, size, lane_count):
        mask = simd.find_negative_lanes(load_vector(buffer, offset))
        if mask:
            for lane in range(lane_count):
                selected[count] = start + offset + lane
                count += mask >> lane & 1
    while count % UNROLL:
        selected[count] = len(cutoffs) - 1
        count += 1
    return count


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
    total = fill_lanes(panel, 0.0)
    for column in range(len(row)):
        difference = load_vector(panel, column * get_lane_count(panel)) - row[column]
        total += difference * difference
    return total


@compile_helper
def evaluate_sparse_panel(
    panel: Reals, centers: Reals, sparse: SparseRows, indices: Ints, count: int, buffer: Reals
) -> None:
    """As `evaluate_panel`, for the centers of `compress_rows`."""
    origin, starts, offsets, values = sparse
    norms = compute_squared_distances(panel, origin)
    for j in range(count):
        row = np.uintp(min(indices[j], len(centers) - 1))
        first, stop = starts[row], starts[row + np.uintp(1)]
        a, b = norms, fill_lanes(norms, values[np.uintp(first)])
        for entry in range(first + 1, stop, 2):
            even, odd = np.uintp(entry), np.uintp(entry + 1)
            a += load_vector(panel, offsets[even]) * values[even]
            b += load_vector(panel, offsets[odd]) * values[odd]
        total = a + b if stop > first else compute_squared_distances(panel, centers[row])
        store_vector(buffer, j * get_lane_count(panel), total)
