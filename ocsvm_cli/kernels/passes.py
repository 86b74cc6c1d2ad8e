"""Passes over a kernel matrix that is never stored, split into tasks for the thread pool.

No sum depends on the thread that computes it, so none depends on the thread count. Arrays are
C-contiguous and writable, in float64 or, for the RBF kernel, all in float32.
"""

import ctypes
import math
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from ocsvm_cli.arrays import Floats, Ints, Reals
from ocsvm_cli.kernels.kernel import STRIP_ROWS, UNROLL, VECTOR_BYTES, Kernel
from ocsvm_cli.parallel.threads import run_tasks, split_range
lazy from ocsvm_cli.kernels.compiled import loops, shortcuts

EXP_COST = 14
"""The cost of one kernel value beyond its distance, in columns."""
MIN_TASK_COST, MAX_TASK_COST = 2**25, 2**31
"""From 0.2 ms, twice the latency of waking a thread, to 15 ms, in values × columns × bytes."""
MAX_TASK_COUNT = 32
"""A pass has more tasks only if they would exceed `MAX_TASK_COST`."""
MAX_PARTIAL_SUMS = 2**21
"""The entries of a symmetric product's partial sums that are in memory at the same time."""
TILE_ENTRIES = 2**17
"""The entries of an intermediate matrix, sized for the cache."""
ORIGIN_SAMPLE_SIZE = 16
MIN_SPARSE_ENTRIES, MIN_SPARSE_COLUMNS, MAX_SPARSE_DENSITY = 30_000, 24, 0.4
MAX_SPARSE_SIZE, SPARSE_ERROR_PER_COLUMN = 64.0, 1e-13
"""The limit on the terms of a sparse center's exponent, and the float64 error that it allows."""
MAX_BOX_COLUMNS, MIN_BOX_SPREAD = 40, 0.6
"""Bounding boxes pay in few columns, and past this mean squared norm over the mean cutoff."""

NO_INDICES, NO_SUMS = np.empty(0, np.intp), np.empty((0, 0))


def allocate_aligned(shape: tuple[int, ...], dtype: DTypeLike) -> NDArray[Any]:
    """Return an uninitialized array that starts on a cache line."""
    memory = np.empty(math.prod(shape) * np.dtype(dtype).itemsize + VECTOR_BYTES, np.uint8)
    address = ctypes.addressof(ctypes.c_char.from_buffer(memory))  # the fastest way to read it
    return np.ndarray(shape, dtype, memory, -address % VECTOR_BYTES)


def require_floats(array: Any) -> Floats:
    """Return `array` in the one layout that compiled code is specialized for, copying if needed."""
    floats = np.ascontiguousarray(array, np.float64)
    return floats if floats.flags.carray else floats.copy()


def create_panels(rows: Reals) -> Reals:
    """Return `rows` in the shape (panel_count, column_count, lane_count); the last row pads it."""
    lane_count = VECTOR_BYTES // rows.itemsize
    panel_count = -(-len(rows) // (UNROLL * lane_count)) * UNROLL
    panels = allocate_aligned((panel_count, rows.shape[1], lane_count), rows.dtype)
    loops.pack_panels(rows, np.arange(len(rows)), panels)
    return panels


def count_lanes(panels: Reals) -> int:
    return len(panels) * int(panels.shape[2])


def estimate_cost(query_count: int, center_count: int, rows: Reals) -> int:
    return query_count * (center_count + 8) * int(rows.shape[1] + EXP_COST) * rows.itemsize


def compress_centers(kernel: Kernel, centers: Reals) -> shortcuts.SparseRows | None:
    """Return the sparse form of `centers` that agree in most columns, as one-hot rows do."""
    is_large = centers.size >= MIN_SPARSE_ENTRIES and centers.shape[1] >= MIN_SPARSE_COLUMNS
    if not is_large or kernel.name != "rbf":
        return None
    sample = np.sort(centers[:: 1 + len(centers) // ORIGIN_SAMPLE_SIZE], axis=0)
    origin = sample[len(sample) // 2]
    if np.count_nonzero(sample != origin) >= MAX_SPARSE_DENSITY * sample.size:
        return None
    starts, size = np.zeros(len(centers) + 1, np.intp), centers.size + 3 * len(centers)
    sparse = origin, starts, np.empty(size, np.intp), np.empty(size, centers.dtype)
    shortcuts.compress_rows(centers, MAX_SPARSE_SIZE / kernel.exponent_scale, sparse)
    # A row without values takes four times as long as a dense one.
    return sparse if np.count_nonzero(np.diff(starts)) > 0.95 * len(centers) else None


def compute_cutoffs(centers: Reals, weights: Reals, tolerance: float) -> tuple[Reals, Reals] | None:
    """Return the `near` of `shortcuts.select_near`, unless it would omit too few centers."""
    if not tolerance or centers.itemsize != 4 or centers.shape[1] > MAX_BOX_COLUMNS:
        return None
    cutoffs = np.log2(np.maximum(np.abs(weights) * (len(centers) / tolerance), 1), dtype=np.float32)
    if np.vdot(centers, centers) <= MIN_BOX_SPREAD * cutoffs.sum():
        return None
    return create_panels(centers), cutoffs


def multiply_kernel(
    kernel: Kernel,
    table: Reals,
    centers: Reals,
    weights: Reals,
    indices: Ints | None = None,
    excluded: Ints = NO_INDICES,
    *,
    tolerance: float = 0.0,
    sparse: shortcuts.SparseRows | None = None,
    center_sums: Floats = NO_SUMS,
) -> Floats:
    """Return K(table[indices], centers) @ weights, for all of `table` if `indices` is None.

    Row i omits center `excluded[i]`, if there is one. In float32, terms that total at most
    `tolerance` may be omitted. Without `sparse`, from `compress_centers`, each distance is summed
    from differences, so its error is relative. For `center_sums`, see `loops.accumulate_sums`.
    """
    indices = np.arange(len(table)) if indices is None else indices
    sums, padded = np.zeros(len(indices)), np.zeros(len(centers) + VECTOR_BYTES, table.dtype)
    padded[: len(centers)] = weights
    near = None if sparse else compute_cutoffs(centers, padded, tolerance)
    strip_counter, strip_count = np.zeros(1, np.intp), -(-len(indices) // STRIP_ROWS)
    strip_cost = estimate_cost(STRIP_ROWS, len(centers), table)
    max_strips = 1 + MAX_TASK_COST // strip_cost
    inputs = kernel.pack_parameters(), table, indices, centers, padded, excluded, sparse, near
    lane_count = VECTOR_BYTES // table.itemsize
    panel_shape = STRIP_ROWS // lane_count, table.shape[1], lane_count

    def sum_strips(_: int) -> None:
        if strip_counter[0] < strip_count:
            panels = allocate_aligned(panel_shape, table.dtype)
            loops.accumulate_sums(*inputs, sums, center_sums, panels, strip_counter, max_strips)

    task_count = min(strip_count * strip_cost // MIN_TASK_COST, strip_count, MAX_TASK_COUNT)
    run_tasks(sum_strips, range(max(task_count, 1 + strip_count // max_strips)))
    return sums


def multiply_symmetric(
    kernel: Kernel, rows: Reals, weights: Reals, sparse: shortcuts.SparseRows | None = None
) -> Floats:
    """Return K(rows, rows) @ weights, from the upper triangle of the matrix."""
    if len(rows) <= STRIP_ROWS:
        return multiply_kernel(kernel, rows, rows, weights, sparse=sparse)
    sums, start = np.zeros(len(rows)), 0
    while len(later := rows[start:]):
        strip_count = max(MAX_PARTIAL_SUMS // len(later), MAX_TASK_COUNT // 2)
        stop = min(start + strip_count * STRIP_ROWS, len(rows))
        center_sums = np.zeros((1 + (stop - start) // STRIP_ROWS, len(later)))
        later_sparse = sparse and (sparse[0], sparse[1][start:], *sparse[2:])
        sums[start:stop] += multiply_kernel(
            kernel,
            rows[start:stop],
            later,
            weights[start:],
            sparse=later_sparse,
            center_sums=center_sums,
        )
        sums[start:] += center_sums.sum(axis=0)
        start = stop
    return sums


def evaluate_matrix(
    kernel: Kernel,
    queries: Reals,
    panels: Reals,
    out: Reals | None = None,
    *,
    distances: bool = False,
) -> Reals:
    """Return kernel values or `distances`: a row for each query, and a column for each lane."""
    parameters = kernel.pack_parameters(distances=distances)
    matrix = np.empty((len(queries), count_lanes(panels)), queries.dtype) if out is None else out

    def fill_span(span: slice) -> None:
        loops.fill_matrix(parameters, queries[span], panels, matrix[span])

    row_cost = estimate_cost(1, count_lanes(panels), queries)
    task_cost = min(max(row_cost * len(queries) // MAX_TASK_COUNT, MIN_TASK_COST), MAX_TASK_COST)
    run_tasks(fill_span, split_range(len(queries), 16 + task_cost // row_cost))
    return matrix


def search_nearest(
    kernel: Kernel, queries: Reals, centers: Reals, excluded: Ints | None = None
) -> tuple[Reals, Ints]:
    """Return each query's minimum distance to a center other than `excluded`, and its index."""
    distances, indices = np.empty(len(queries), queries.dtype), np.empty(len(queries), np.intp)
    panels = create_panels(centers)

    def search_span(span: slice) -> None:
        matrix = np.empty((span.stop - span.start, count_lanes(panels) + 1), queries.dtype)
        evaluate_matrix(kernel, queries[span], panels, matrix, distances=True)
        matrix[:, len(centers) :] = np.inf
        if excluded is not None:
            matrix[np.arange(len(matrix)), excluded[span]] = np.inf
        indices[span] = matrix.argmin(axis=1)
        distances[span] = matrix[np.arange(len(matrix)), indices[span]]

    run_tasks(search_span, split_range(len(queries), 1 + TILE_ENTRIES // count_lanes(panels)))
    return distances, indices
