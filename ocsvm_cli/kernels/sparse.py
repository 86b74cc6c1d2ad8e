"""Kernel values between the rows of wide sparse matrices, which are never made dense."""

from collections.abc import Iterator

import numpy as np
lazy from scipy.sparse import csr_array

from ocsvm_cli.arrays import Floats, Ints
from ocsvm_cli.errors import InputError
from ocsvm_cli.kernels.kernel import Kernel

MAX_NARROW_COLUMNS = 128
MIN_DENSE_FRACTION = 1 / 16
"""Above this fraction of non-zero values, dense products are faster than sparse ones."""
QUERY_BLOCK_SIZE, CENTER_BLOCK_SIZE = 4096, 64


class SparseKernelOperator:
    """The kernel matrix of sparse `rows`, with the methods of `KernelOperator` that f needs."""

    has_float32 = False
    """Screening bounds need float32 rows."""

    def __init__(self, kernel: Kernel, rows: csr_array) -> None:
        self.kernel, self.rows = kernel, csr_array(rows)

    def __len__(self) -> int:
        return int(self.rows.shape[0])

    def compute_diagonal(self) -> Floats:
        norms = (self.rows * self.rows).sum(axis=1)
        return _apply_kernel(self.kernel, norms.copy(), norms, norms)

    def multiply_vector(
        self, rows: Ints, centers: Ints, weights: Floats, *_: object
    ) -> tuple[Floats, float]:
        """Return K[rows, centers] @ weights, and its approximation error, which is 0."""
        return compute_sparse_kernel_sums(
            self.kernel, self.rows[rows], self.rows[centers], weights
        ), 0.0


def should_densify(rows: csr_array) -> bool:
    """Return whether `rows` is narrow or full enough for the dense routines."""
    row_count, column_count = rows.shape
    is_full = rows.nnz >= MIN_DENSE_FRACTION * row_count * column_count
    return bool(column_count <= MAX_NARROW_COLUMNS or is_full)


def compute_sparse_kernel_matrix(kernel: Kernel, queries: csr_array, centers: csr_array) -> Floats:
    """Return the dense kernel matrix, of shape (query count, center count)."""
    matrix = np.empty((queries.shape[0], centers.shape[0]))
    for block, values in _iter_kernel_columns(kernel, queries, centers):
        matrix[:, block] = values
    return matrix


def compute_sparse_kernel_sums(
    kernel: Kernel, queries: csr_array, centers: csr_array, weights: Floats
) -> Floats:
    """Return Σ weights[j] K(query, centers[j]) for each query, in bounded memory."""
    sums = np.zeros(queries.shape[0])
    for start in range(0, len(sums), QUERY_BLOCK_SIZE):
        rows = slice(start, start + QUERY_BLOCK_SIZE)
        for block, values in _iter_kernel_columns(kernel, queries[rows], centers):
            sums[rows] += values @ weights[block]
    return sums


def _iter_kernel_columns(
    kernel: Kernel, queries: csr_array, centers: csr_array
) -> Iterator[tuple[slice, Floats]]:
    """A block of centers is dense in the columns that it uses: sparse × dense is vectorized."""
    queries, centers = csr_array(queries), csr_array(centers)
    query_norms, center_norms = ((rows * rows).sum(axis=1) for rows in (queries, centers))
    by_column = queries.tocsc()
    for start in range(0, centers.shape[0], CENTER_BLOCK_SIZE):
        block = slice(start, start + CENTER_BLOCK_SIZE)
        used = np.unique((sparse_block := centers[block]).indices)
        products = by_column[:, used] @ sparse_block[:, used].T.toarray(order="C")
        yield block, _apply_kernel(kernel, products, query_norms[:, None], center_norms[block])


def _apply_kernel(
    kernel: Kernel, products: Floats, query_norms: Floats, center_norms: Floats
) -> Floats:
    """Return the kernel values for these inner products, which may be overwritten."""
    match kernel.name:
        case "linear":
            return products
        case "poly":
            return (kernel.gamma * products + kernel.coef0) ** kernel.degree
        case "sigmoid":
            return np.tanh(kernel.gamma * products + kernel.coef0)
        case "rbf":
            products -= query_norms / 2
            products -= center_norms / 2
            products *= 2 * kernel.gamma
            return np.exp(products.clip(None, 0.0, out=products), out=products)
    raise InputError(f"The {kernel.name} kernel does not support wide sparse input.")
