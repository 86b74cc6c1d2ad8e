"""Loops over tiles: kernel sums and kernel matrices."""

import numpy as np

from ocsvm_cli.arrays import Floats, Ints, Reals
from ocsvm_cli.kernels.compiled import shortcuts, simd, tile
from ocsvm_cli.kernels.compiled.jit import compile_function, compile_helper
from ocsvm_cli.kernels.compiled.simd import get_lane_count, load_vector, store_vector
from ocsvm_cli.kernels.kernel import (
    CENTER_CHUNK_SIZE,
    STRIP_ROWS,
    UNROLL,
    VECTOR_BYTES,
    KernelParameters,
)

CHUNK_ENTRIES = 2**14
"""The coordinates of one chunk of centers, sized for the L2 cache."""
L1_BYTES = 20_000
"""The panels that stay in the L1 cache while a matrix is filled."""


@compile_function
def pack_panels(rows: Reals, indices: Ints, panels: Reals) -> None:
    for index in range(len(panels)):
        tile.pack_panel(rows, indices, index * get_lane_count(rows), panels[index])


@compile_helper
def choose_chunk_size(column_count: int) -> int:
    return min(max(CHUNK_ENTRIES // column_count // 16 * 16, 16), CENTER_CHUNK_SIZE)


@compile_function
def accumulate_sums(
    parameters: KernelParameters,
    table: Reals,
    indices: Ints,
    centers: Reals,
    weights: Reals,
    excluded: Ints,
    sparse: shortcuts.SparseRows | None,
    near: tuple[Reals, Reals] | None,
    sums: Floats,
    center_sums: Floats,
    panels: Reals,
    strip_counter: Ints,
    max_strips: int,
) -> None:
    """Add K(table[indices], centers) @ weights to `sums`, in an order that no other query affects.

    Threads take strips of queries from the shared `strip_counter`, and pack them in their `panels`.
    `weights` is padded with zeros. Unless empty, `excluded` has the center that each row omits.
    Unless `center_sums` is empty, the queries are the first centers. A strip then skips the centers
    before it, and writes its terms for the later ones to its own row of `center_sums`.
    """
    scale, lane_count, is_symmetric = parameters[0], get_lane_count(centers), len(center_sums) > 0
    chunk_size = choose_chunk_size(centers.shape[1]) if sparse is None else CENTER_CHUNK_SIZE
    buffer, totals = simd.allocate_chunk(centers), simd.allocate_chunk(centers)
    selected, boxes = simd.allocate_chunk(indices), simd.allocate_chunk(centers)
    for _ in range(max_strips):
        strip = simd.increment_atomically(strip_counter)
        strip_start, strip_stop = strip * STRIP_ROWS, min((strip + 1) * STRIP_ROWS, len(indices))
        if strip_start >= strip_stop:
            return
        for start in range(strip_start * is_symmetric, len(centers), chunk_size):
            size = min(chunk_size, len(centers) - start)
            count = (size + UNROLL - 1) // UNROLL * UNROLL
            for j in range(count):
                selected[j] = start + j
            for j in range(count * is_symmetric):
                store_vector(totals, j * lane_count, simd.fill_lanes(buffer, 0.0))
            for first in range(strip_start, strip_stop, lane_count):
                index = (first - strip_start) // lane_count
                panel = panels[index]
                if start == strip_start * is_symmetric:
                    tile.pack_panel(table, indices, first, panel)
                    if near is not None:
                        shortcuts.store_bounding_box(panel, boxes, index)
                if near is not None:
                    count = shortcuts.select_near(boxes, index, near, start, size, buffer, selected)
                if sparse is not None:
                    shortcuts.evaluate_sparse_panel(panel, centers, sparse, selected, count, buffer)
                else:
                    tile.evaluate_panel(panel, centers, selected, count, parameters, buffer)
                query_count = min(lane_count, strip_stop - first)
                for lane in range(query_count if len(excluded) else 0):
                    offset = excluded[indices[first + lane]] - start
                    if 0 <= offset < size:
                        buffer[offset * lane_count + lane] = np.inf * scale
                lane_weights = weights[first : first + len(center_sums)]
                total = tile.sum_kernel_values(
                    buffer, count, scale, weights, selected, lane_weights, totals
                )
                store_vector(buffer, 0, total)
                for lane in range(query_count):
                    sums[np.uintp(first + lane)] += buffer[lane]
            for j in range(max(strip_stop - start, 0), size * is_symmetric):
                center_sums[strip, start + j] = simd.reduce_sum(load_vector(totals, j * lane_count))


@compile_function
def sum_in_chunks(values: Floats, weights: Floats, column_count: int) -> float:
    """Return `values @ weights` in the order of `accumulate_sums`, for one row of `fill_matrix`."""
    total, chunk_size = 0.0, choose_chunk_size(column_count)
    for start in range(0, values.size, chunk_size):
        chunk_total = simd.fill_lanes(values, 0.0)
        for first in range(start, min(start + chunk_size, values.size), UNROLL):
            chunk_total += tile.sum_scalar_group(values, weights, first)
        total += simd.reduce_max(chunk_total)
    return total


@compile_function
def fill_matrix(parameters: KernelParameters, queries: Reals, panels: Reals, matrix: Reals) -> None:
    """Write K(queries[i], center) to row i of `matrix`, for the center in each lane of `panels`."""
    chunk_size = max(L1_BYTES // (queries.shape[1] * VECTOR_BYTES) // UNROLL, 1) * UNROLL
    for start in range(0, len(panels), chunk_size):
        chunk = panels[start : start + chunk_size]
        for index in range(len(queries)):
            output = matrix[index, start * get_lane_count(queries) :]
            tile.evaluate_row(chunk, queries[index], parameters, output)
            tile.exponentiate_vectors(output, len(chunk), parameters[0])


@compile_function
def exponentiate_costs(costs: Floats) -> None:
    """Replace each cost by exp(−cost). The size is a multiple of `UNROLL` vectors."""
    tile.exponentiate_vectors(costs, costs.size // get_lane_count(costs), 1 / np.log(2))


@compile_function
def subtract_projections(
    distances: Floats, rows: Ints, points: Floats, columns: Ints, factors: Floats, offsets: Floats
) -> None:
    """Subtract ‖factors[i] @ points[columns[i], j] − offsets[i]‖² from distances[rows[i], j].

    Each of `factors` is lower triangular, and the rows of `points` are whole vectors.
    """
    width = distances.shape[1]
    for i in range(len(rows)):
        for start in range(0, width, get_lane_count(distances)):
            total = load_vector(distances, rows[i] * width + start)
            for a in range(columns.shape[1]):
                value = simd.fill_lanes(total, -offsets[i, a])
                for b in range(a + 1):
                    value += load_vector(points, columns[i, b] * width + start) * factors[i, a, b]
                total = total - value * value
            store_vector(distances, rows[i] * width + start, total)


@compile_function
def scale_rows(table: Floats, origins: Floats, scale: float, scaled: Reals) -> None:
    """Write scale · (table − origin), clipped to ±1e15, for flat arrays.

    `origins` repeats the origin, so that the inner loop is long enough to vectorize.
    """
    for start in range(0, len(table), len(origins)):
        for index in range(min(len(origins), len(table) - start)):
            value = (table[np.uintp(start + index)] - origins[index]) * scale
            scaled[np.uintp(start + index)] = min(max(value, -1e15), 1e15)


@compile_function
def merge_clusters(
    centers: Reals, weights: Floats, labels: Ints, anchors: Floats, means: Floats, totals: Floats
) -> None:
    """Write each cluster's mean and total weight to the zeroed `means` and `totals`.

    Unless `anchors` is empty, each weight is first multiplied by 2^−‖center − anchor‖².
    """
    for row in range(len(centers)):
        label, squared_distance = np.uintp(labels[row]), 0.0
        for column in range(centers.shape[1] if len(anchors) else 0):
            squared_distance += (centers[row, column] - anchors[label, column]) ** 2
        weight = weights[row] * np.exp2(-squared_distance) if squared_distance < 200 else 0.0
        totals[label] += weight
        for column in range(centers.shape[1]):
            means[label, column] += weight * centers[row, column]
    for cluster in range(len(means)):
        for column in range(centers.shape[1] if totals[cluster] else 0):
            means[cluster, column] /= totals[cluster]
