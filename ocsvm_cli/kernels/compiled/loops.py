"""Loops over tiles: kernel sums and kernel matrices.

`parameters` is `Kernel.pack_parameters()`. A positive `scale` marks a radial kernel, whose value is
2^(−scale · distance); with a `scale` of 0, the tile is used as it is.
"""

from typing import Any

import numpy as np

from ocsvm_cli.arrays import Floats, Ints, Reals
from ocsvm_cli.kernels.compiled.jit import compile_function, compile_helper
from ocsvm_cli.kernels.compiled.shortcuts import (
    SparseRows,
    evaluate_sparse_panel,
    select_near_centers,
)
from ocsvm_cli.kernels.compiled.simd import (
    fill_lanes,
    get_lane_count,
    load_vector,
    multiply_add,
    reduce_sum,
    store_vector,
)
from ocsvm_cli.kernels.compiled.tile import evaluate_center, evaluate_panel, exponentiate_vectors
from ocsvm_cli.kernels.kernel import CENTER_CHUNK_SIZE, VECTOR_BYTES, KernelParameters

CHUNK_ENTRIES = 2**14
"""The coordinates of one chunk of centers, sized for the L2 cache."""
L1_BYTES = 20_000
"""The panels that stay in the L1 cache while a matrix is filled."""


@compile_function
def pack_panels(table: Reals, indices: Ints, panels: Reals) -> None:
    """Transpose `table[indices]` into `panels`. The last row fills the unused lanes."""
    lane_count = panels.shape[2]  # as a constant, it would triple the time to compile
    for panel in range((len(indices) + lane_count - 1) // lane_count):
        for lane in range(lane_count):
            row = np.uintp(indices[np.uintp(min(panel * lane_count + lane, len(indices) - 1))])
            for column in range(table.shape[1]):
                panels[panel, column, lane] = table[row, column]


@compile_helper
def sum_weighted_vectors(vectors: Reals, weights: Reals, count: int) -> Any:
    """Return Σⱼ weights[j] · vectors[j], with four accumulators to hide the FMA latency."""
    lane_count, split = get_lane_count(vectors), count // 4 * 4
    a = b = c = d = fill_lanes(load_vector(vectors, 0), 0.0)
    for j in range(0, split, 4):
        a = multiply_add(load_vector(vectors, j * lane_count), weights[j], a)
        b = multiply_add(load_vector(vectors, (j + 1) * lane_count), weights[j + 1], b)
        c = multiply_add(load_vector(vectors, (j + 2) * lane_count), weights[j + 2], c)
        d = multiply_add(load_vector(vectors, (j + 3) * lane_count), weights[j + 3], d)
    for j in range(split, count):
        a = multiply_add(load_vector(vectors, j * lane_count), weights[j], a)
    return (a + b) + (c + d)


@compile_function
def accumulate_sums(
    parameters: KernelParameters,
    scale: float,
    table: Reals,
    indices: Ints,
    centers: Reals,
    weights: Reals,
    sums: Floats,
    panels: Reals,
    buffer: Reals,
    adjustments: Floats,
    center_sums: Floats,
    sparse: SparseRows | None,
    near: tuple[Reals, Ints] | None,
) -> None:
    """Add K(table[indices], centers) @ weights to `sums`, in an order that no other query affects.

    `panels` has room for the queries, and `buffer` for 2 × `CENTER_CHUNK_SIZE` vectors. Unless
    empty, `adjustments` has a row for each query: an offset that is subtracted from its distances,
    and the index of a center that it omits. Unless empty, `center_sums` receives the transposed
    product, where the queries' weights are the first of `weights`. `near` has the centers' panels
    and room for a chunk's indices: with it, a panel omits the centers far from its bounding box.
    """
    lane_count = get_lane_count(centers)
    chunk_size = min(max(CHUNK_ENTRIES // centers.shape[1] // 16 * 16, 16), CENTER_CHUNK_SIZE)
    chunk_size = chunk_size if sparse is None else CENTER_CHUNK_SIZE
    zero, transposed = fill_lanes(load_vector(buffer, 0), 0.0), CENTER_CHUNK_SIZE * lane_count
    pack_panels(table, indices, panels)
    for start in range(0, len(centers), chunk_size):
        count = size = min(chunk_size, len(centers) - start)
        for j in range(count if len(center_sums) else 0):
            store_vector(buffer, transposed + j * lane_count, zero)
        for first in range(0, len(indices), lane_count):
            panel, factors = first // lane_count, weights[start:]
            if near is not None:
                count = select_near_centers(panels[panel], near[0], start, size, buffer, near[1])
                evaluate_panel(parameters, panels, panel, centers, near[1], count, buffer, 0)
                factors = buffer[CENTER_CHUNK_SIZE]
                for j in range(count):
                    factors[j] = weights[np.uintp(near[1][j])]
            elif sparse is not None:
                evaluate_sparse_panel(panels[panel], centers, sparse, start, count, buffer)
            else:
                evaluate_panel(parameters, panels, panel, centers, start, count, buffer, 0)
            for query in range(first, min(first + lane_count, len(adjustments))):
                for j in range(count if adjustments[query, 0] else 0):
                    buffer[j, query - first] -= adjustments[query, 0]
                if start <= adjustments[query, 1] < start + count:
                    buffer[int(adjustments[query, 1]) - start, query - first] = np.inf
            if scale:
                exponentiate_vectors(buffer, 0, count, scale)
            total = sum_weighted_vectors(buffer, factors, count)
            if len(center_sums):
                factor = load_vector(weights, first)
                for j in range(count):
                    slot = j * lane_count
                    addend = load_vector(buffer, transposed + slot)
                    addend = multiply_add(load_vector(buffer, slot), factor, addend)
                    store_vector(buffer, transposed + slot, addend)
            store_vector(buffer, 0, total)
            for lane in range(min(lane_count, len(indices) - first)):
                sums[np.uintp(first + lane)] += buffer[0, lane]
        for j in range(count if len(center_sums) else 0):
            center_sums[start + j] += reduce_sum(load_vector(buffer, transposed + j * lane_count))


@compile_function
def fill_matrix(
    parameters: KernelParameters, scale: float, panels: Reals, centers: Reals, matrix: Reals
) -> None:
    """Write K(query, centers[j]) to row j of `matrix`, whose rows span all lanes of `panels`."""
    lane_count = get_lane_count(centers)
    chunk_size = max(L1_BYTES // (centers.shape[1] * VECTOR_BYTES) // 4 * 4, 4)
    for start in range(0, len(panels), chunk_size):
        count = min(chunk_size, len(panels) - start)
        for j in range(len(centers)):
            offset = j * matrix.shape[1] + start * lane_count
            evaluate_center(parameters, panels, start, centers, j, count, matrix, offset)
            if scale:
                exponentiate_vectors(matrix, offset, count, scale)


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
