"""The kernel matrix of a set of rows with itself, as the one operator that solvers work with."""

import math
from dataclasses import dataclass

import numpy as np

from ocsvm_cli.arrays import Floats, Ints, Reals
from ocsvm_cli.kernels import passes
from ocsvm_cli.kernels.kernel import Kernel
from ocsvm_cli.kernels.sums import KernelExpansion, compute_kernel_matrix
from ocsvm_cli.parallel.threads import run_tasks, split_range
lazy from ocsvm_cli.kernels.compiled import loops

UNIT_KERNEL = Kernel("rbf", math.log(2))
"""K = 2^−‖x − y‖², the kernel of the float32 rows."""
MIN_SCALED_SPREAD = 0.02
"""Under this, the kernel is so close to constant that float32 cannot resolve it."""
MAX_BOX_LOOSENESS = 200
CONVERSION_ENTRIES, DIAGONAL_BLOCK_SIZE = 2**18, 32


@dataclass(eq=False, slots=True)
class KernelOperator:
    """K on the rows `table[indices]`. Methods take positions within `indices`, or None for all.

    `fast_table` is `table` in the lowest usable precision: for the RBF kernel, it has float32 rows
    that are scaled for `UNIT_KERNEL`.
    """

    kernel: Kernel
    table: Floats
    indices: Ints
    fast_table: Reals

    def __len__(self) -> int:
        return len(self.indices)

    @property
    def has_float32(self) -> bool:
        return self.fast_table is not self.table

    @property
    def fast_kernel(self) -> Kernel:
        return UNIT_KERNEL if self.has_float32 else self.kernel

    @property
    def box_looseness(self) -> int:
        """About how many times its bound exceeds the mass that a bounding box omits."""
        return min(int(self.table.shape[1]) ** 2, MAX_BOX_LOOSENESS)

    def select_rows(self, positions: Ints) -> KernelOperator:
        return KernelOperator(self.kernel, self.table, self.indices[positions], self.fast_table)

    def get_indices(self, positions: Ints | None) -> Ints:
        return self.indices if positions is None else self.indices.take(positions)

    def gather_rows(self, positions: Ints | None = None) -> Floats:
        return self.table.take(self.get_indices(positions), axis=0)

    def gather_fast_rows(self, positions: Ints | None = None) -> Reals:
        return self.fast_table.take(self.get_indices(positions), axis=0)

    def multiply_vector(
        self, queries: Ints, centers: Ints, weights: Floats, magnitude: float = 0.0
    ) -> tuple[Floats, float]:
        """Return K[queries, centers] @ weights and its error, as `KernelExpansion` does."""
        rows = self.gather_rows(centers)
        query_rows = rows if queries is centers else self.gather_rows(queries)
        expansion = KernelExpansion(self.kernel, rows, weights)
        return expansion.compute_product(query_rows, magnitude=magnitude)

    def estimate_product(
        self, queries: Ints | None, centers: Ints, weights: Floats, error: float = 0.0
    ) -> Floats:
        """Return the product from `fast_table`, less distant terms that total about `error`."""
        rows, indices = self.gather_fast_rows(centers), self.get_indices(queries)
        kernel, tolerance = self.fast_kernel, error * self.box_looseness
        sparse = passes.compress_centers(kernel, rows)
        return passes.multiply_kernel(
            kernel, self.fast_table, rows, weights, indices, tolerance=tolerance, sparse=sparse
        )

    def compute_diagonal(self) -> Floats:
        """Return K(x, x) for each row."""
        if self.kernel.radial:
            return np.ones(len(self))
        rows = self.gather_rows()
        blocks = (rows[span] for span in split_range(len(rows), DIAGONAL_BLOCK_SIZE))
        return np.concatenate(
            [compute_kernel_matrix(self.kernel, block, block).diagonal() for block in blocks]
        )


def create_operator(kernel: Kernel, table: Floats, indices: Ints) -> KernelOperator:
    """Return the operator on `table[indices]`, with a float32 table where that is usable."""
    if kernel.name != "rbf":
        return KernelOperator(kernel, table, indices, table)
    sample = np.sort(table[indices[:: 1 + len(indices) // passes.ORIGIN_SAMPLE_SIZE]], axis=0)
    origins = sample[None, len(sample) // 2].repeat(1 + 256 // table.shape[1], axis=0).ravel()
    scale, scaled = math.sqrt(kernel.exponent_scale), np.empty(table.shape, np.float32)

    def convert_span(span: slice) -> None:
        loops.scale_rows(table[span].ravel(), origins, scale, scaled[span].ravel())

    run_tasks(convert_span, split_range(len(table), 1 + CONVERSION_ENTRIES // table.shape[1]))
    is_flat = math.dist(sample[0], sample[-1]) * scale < MIN_SCALED_SPREAD
    is_flat = is_flat and np.abs(scaled).max() < MIN_SCALED_SPREAD
    return KernelOperator(kernel, table, indices, table if is_flat else scaled)
