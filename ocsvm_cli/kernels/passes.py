"""Passes over a kernel matrix that is never stored, split into tasks for the thread pool.

Tasks depend on the array shapes alone, so no result depends on the thread count. Arrays are
C-contiguous and writable, in float64 or, for the RBF kernel, all in float32.
"""

import ctypes
import math
import sys
import threading
from itertools import batched
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from ocsvm_cli.arrays import Floats, Ints, Reals
from ocsvm_cli.kernels.kernel import CENTER_CHUNK_SIZE, VECTOR_BYTES, Kernel
from ocsvm_cli.parallel.threads import run_tasks, split_range
lazy from ocsvm_cli.kernels.compiled import loops, shortcuts

EXP_COST = 14
"""The cost of one kernel value beyond its distance, in columns."""
MIN_TASK_COST, MAX_TASK_COST = 2**25, 2**28
"""From 0.2 ms, twice the latency of waking a thread, to 2 ms, in values × columns × bytes."""
TARGET_TASK_COUNT, MIN_TASK_ROWS = 16, 32
MAX_PANEL_BYTES = 2**18
"""The queries of one task stay in the L2 cache."""
STRIP_ROWS, MAX_STRIP_COST = 96, 2**36
MAX_PARTIAL_SUMS = 2**21
"""The entries of a symmetric product's partial sums that are in memory at the same time."""

SEARCH_ENTRIES, ORIGIN_SAMPLE_SIZE = 2**17, 16
MIN_SPARSE_ENTRIES, MIN_SPARSE_COLUMNS, MAX_SPARSE_DENSITY = 30_000, 24, 0.4
MAX_SPARSE_SIZE, SPARSE_ERROR_PER_COLUMN = 64.0, 1e-13
"""The limit on the terms of a sparse center's exponent, and the float64 error that it allows."""
MAX_BOX_COLUMNS, MIN_BOX_SPREAD = 40, 12.0
"""Bounding boxes pay in few columns, and past this mean squared norm of the scaled centers."""

NO_ADJUSTMENTS, NO_CENTER_SUMS = np.empty((0, 2)), np.empty(0)


class ThreadBuffers(threading.local):
    """Each thread's scratch memory: vectors by item size, and room for the panels of one task."""

    def __init__(self) -> None:
        memory = allocate_aligned((2 * CENTER_CHUNK_SIZE, VECTOR_BYTES), np.uint8)
        self.vectors = {size: memory.view(f"f{size}") for size in (4, 8)}
        self.panel_memory = allocate_aligned((2 * MAX_PANEL_BYTES,), np.uint8)

    def reserve_panels(self, table: Reals, row_count: int) -> Reals:
        lane_count = VECTOR_BYTES // table.itemsize
        shape = -(-row_count // lane_count), table.shape[1], lane_count
        if shape[0] * shape[1] * VECTOR_BYTES > len(self.panel_memory):
            return allocate_aligned(shape, table.dtype)
        return np.ndarray(shape, table.dtype, self.panel_memory)


def allocate_aligned(shape: tuple[int, ...], dtype: DTypeLike) -> NDArray[Any]:
    """Return an uninitialized array that starts on a cache line."""
    memory = np.empty(math.prod(shape) * np.dtype(dtype).itemsize + VECTOR_BYTES, np.uint8)
    address = ctypes.addressof(ctypes.c_char.from_buffer(memory))  # the fastest way to read it
    return np.ndarray(shape, dtype, memory, -address % VECTOR_BYTES)


_buffers = ThreadBuffers()


def require_floats(array: Any) -> Floats:
    """Return `array` in the one layout that compiled code is specialized for, copying if needed."""
    floats = np.ascontiguousarray(array, np.float64)
    return floats if floats.flags.carray else floats.copy()


def get_exponent_scale(kernel: Kernel) -> float:
    """Return the `scale` argument of the compiled loops, which is positive also for γ = 0."""
    scale = min(float(kernel.gamma) / math.log(2), sys.float_info.max) or sys.float_info.min
    return scale if kernel.radial else 0.0


def create_panels(rows: Reals) -> Reals:
    """Return `rows` as panels of shape (panel_count, column_count, lane_count)."""
    lane_count = VECTOR_BYTES // rows.itemsize
    panels = allocate_aligned((-(-len(rows) // lane_count), rows.shape[1], lane_count), rows.dtype)
    loops.pack_panels(rows, np.arange(len(rows)), panels)
    return panels


def count_lanes(panels: Reals) -> int:
    return len(panels) * int(panels.shape[2])


def split_queries(query_count: int, center_count: int, rows: Reals) -> list[slice]:
    """Return spans of queries that are worth a task each, and whose panels fit the cache."""
    row_bytes = rows.shape[1] * rows.itemsize
    row_cost = (center_count + 8) * (row_bytes + EXP_COST * rows.itemsize)
    if row_cost * query_count <= MIN_TASK_COST and query_count * row_bytes <= MAX_PANEL_BYTES:
        return [slice(0, query_count)] if query_count else []
    task_cost = min(max(row_cost * query_count // TARGET_TASK_COUNT, MIN_TASK_COST), MAX_TASK_COST)
    row_count = min(task_cost // row_cost, MAX_PANEL_BYTES // row_bytes)
    return split_range(query_count, max(row_count, MIN_TASK_ROWS))


def find_sparse_origin(kernel: Kernel, rows: Reals) -> Reals | None:
    """Return a row that `rows` equal in most columns, as one-hot rows do, if there is one."""
    if rows.size < MIN_SPARSE_ENTRIES or rows.shape[1] < MIN_SPARSE_COLUMNS or kernel.name != "rbf":
        return None
    sample = np.sort(rows[:: 1 + len(rows) // ORIGIN_SAMPLE_SIZE], axis=0)
    origin = sample[len(sample) // 2]
    return origin if np.count_nonzero(sample != origin) < MAX_SPARSE_DENSITY * sample.size else None


def compress_centers(kernel: Kernel, centers: Reals) -> shortcuts.SparseRows | None:
    if (origin := find_sparse_origin(kernel, centers)) is None:
        return None
    starts, size = np.zeros(len(centers) + 1, np.intp), centers.size + 3 * len(centers)
    sparse = origin, starts, np.empty(size, np.intp), np.empty(size, centers.dtype)
    shortcuts.compress_rows(centers, MAX_SPARSE_SIZE / get_exponent_scale(kernel), sparse)
    # A row without values takes four times as long as a dense one.
    return sparse if np.count_nonzero(np.diff(starts)) > 0.95 * len(centers) else None


def multiply_kernel(
    kernel: Kernel,
    table: Reals,
    centers: Reals,
    weights: Reals,
    indices: Ints | None = None,
    adjustments: Floats = NO_ADJUSTMENTS,
    *,
    allow_sparse: bool = True,
) -> Floats:
    """Return K(table[indices], centers) @ weights, for all of `table` if `indices` is None.

    For `adjustments`, see `create_adjustments`. Without `allow_sparse`, each distance is summed
    from differences, so its rounding error is relative to the distance.
    """
    indices = np.arange(len(table)) if indices is None else indices
    sums, weights = np.zeros(len(indices)), weights.astype(table.dtype, copy=False)
    parameters, scale = kernel.pack_parameters(), get_exponent_scale(kernel)
    sparse = compress_centers(kernel, centers) if allow_sparse else None
    can_omit = not sparse and table.itemsize == 4 and table.shape[1] <= MAX_BOX_COLUMNS
    uses_boxes = can_omit and np.vdot(centers, centers) > MIN_BOX_SPREAD * len(centers)
    center_panels = create_panels(centers) if uses_boxes else None

    def sum_span(span: slice) -> None:
        near = None if center_panels is None else (center_panels, np.empty(CENTER_CHUNK_SIZE, int))
        panels = _buffers.reserve_panels(table, span.stop - span.start)
        loops.accumulate_sums(
            *(parameters, scale, table, indices[span], centers, weights, sums[span]),
            *(panels, _buffers.vectors[table.itemsize], adjustments[span], NO_CENTER_SUMS),
            *(sparse, near),
        )

    run_tasks(sum_span, split_queries(len(indices), len(centers), centers))
    return sums


def create_adjustments(excluded: Ints | None, offsets: Floats | float = 0.0) -> Floats:
    """Make query i omit center `excluded[i]`, and subtract `offsets[i]` from its distances."""
    if excluded is None:
        return NO_ADJUSTMENTS
    adjustments = np.empty((len(excluded), 2))
    adjustments[:, 0], adjustments[:, 1] = offsets, excluded
    return adjustments


def multiply_symmetric(kernel: Kernel, rows: Reals, weights: Reals) -> Floats:
    """Return K(rows, rows) @ weights, from the upper triangle of the matrix."""
    # A strip is one task, so its cost bounds the response to Ctrl-C.
    strip_cost = STRIP_ROWS * (rows.nbytes + len(rows) * EXP_COST * rows.itemsize)
    if len(rows) <= 3 * STRIP_ROWS or strip_cost > MAX_STRIP_COST:
        return multiply_kernel(kernel, rows, rows, weights)
    parameters, scale = kernel.pack_parameters(), get_exponent_scale(kernel)
    indices, sums = np.arange(len(rows)), np.zeros(len(rows))
    padded = np.concatenate((weights, np.zeros(VECTOR_BYTES)), dtype=rows.dtype)
    sparse = compress_centers(kernel, rows)

    def sum_strip(start: int) -> Floats:
        """Return the terms of one strip from its diagonal on, and those of its transpose."""
        strip = indices[start : start + STRIP_ROWS]
        strip_sums, partial_sums = np.zeros(len(strip)), np.zeros(len(rows) - start)
        loops.accumulate_sums(
            *(parameters, scale, rows, strip, rows[start:], padded[start:], strip_sums),
            _buffers.reserve_panels(rows, STRIP_ROWS),
            *(_buffers.vectors[rows.itemsize], NO_ADJUSTMENTS, partial_sums),
            *(sparse and (sparse[0], sparse[1][start:], *sparse[2:]), None),
        )
        partial_sums[: len(strip)] = strip_sums
        return partial_sums

    batch_size = max(MAX_PARTIAL_SUMS // len(rows), TARGET_TASK_COUNT)
    for batch in batched(range(0, len(rows), STRIP_ROWS), batch_size, strict=False):
        is_small = strip_cost * len(batch) < 2 * MIN_TASK_COST
        results = map(sum_strip, batch) if is_small else run_tasks(sum_strip, batch)
        for start, partial_sums in zip(batch, results, strict=True):
            sums[start:] += partial_sums
    return sums


def evaluate_matrix(kernel: Kernel, queries: Reals, centers: Reals, scale: float) -> Reals:
    """Return the matrix of shape (query_count, center_count). For `scale`, see `loops`."""
    return evaluate_padded_matrix(kernel, queries, create_panels(centers), scale)[:, : len(centers)]


def evaluate_padded_matrix(
    kernel: Kernel, queries: Reals, panels: Reals, scale: float, out: Reals | None = None
) -> Reals:
    """Return the matrix with a column for each lane of `panels`, in `out` if that is given."""
    parameters = kernel.pack_parameters(transposed=True)
    matrix = np.empty((len(queries), count_lanes(panels)), queries.dtype) if out is None else out

    def fill_span(span: slice) -> None:
        loops.fill_matrix(parameters, scale, panels, queries[span], matrix[span])

    run_tasks(fill_span, split_queries(len(queries), count_lanes(panels), queries))
    return matrix


def search_nearest(
    kernel: Kernel, queries: Reals, centers: Reals, excluded: Ints | None = None
) -> tuple[Reals, Ints]:
    """Return each query's minimum distance to a center other than `excluded`, and its index."""
    distances, indices = np.empty(len(queries), queries.dtype), np.empty(len(queries), np.intp)
    panels = create_panels(centers)

    def search_span(span: slice) -> None:
        matrix = np.empty((span.stop - span.start, count_lanes(panels) + 1), queries.dtype)
        loops.fill_matrix(kernel.pack_parameters(), 0.0, panels, queries[span], matrix)
        matrix[:, len(centers) :] = np.inf
        if excluded is not None:
            matrix[np.arange(len(matrix)), excluded[span]] = np.inf
        indices[span] = matrix.argmin(axis=1)
        distances[span] = matrix[np.arange(len(matrix)), indices[span]]

    run_tasks(search_span, split_range(len(queries), 1 + SEARCH_ENTRIES // count_lanes(panels)))
    return distances, indices
