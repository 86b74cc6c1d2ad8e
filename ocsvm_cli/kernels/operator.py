"""The kernel matrix of a set of rows with itself, as the one operator that solvers work with."""

import math
from dataclasses import dataclass

import numpy as np

from ocsvm_cli.arrays import Floats, Ints, Reals
from ocsvm_cli.kernels import passes
from ocsvm_cli.kernels.kernel import Kernel
from ocsvm_cli.kernels.low_rank import LOW_RANK_TOLERANCE, MIN_FITTING_COST, multiply_low_rank
from ocsvm_cli.kernels.screening import (
    UNIT_KERNEL,
    compute_error_bound,
    compute_float32_bounds,
    screen_queries,
)
from ocsvm_cli.parallel.threads import run_tasks, split_range
lazy from ocsvm_cli.kernels.compiled import loops

MIN_SCALED_SPREAD = 0.02
"""Under this, the kernel is so close to constant that float32 cannot resolve it."""
CONVERSION_ENTRIES = 2**18
DIAGONAL_BLOCK_SIZE = 32


@dataclass(eq=False, slots=True)
class KernelOperator:
    """K on the rows `table[indices]`. Methods take positions within `indices`, or None for all.

    `fast_table` is `table` in the lowest usable precision, and `fast_kernel` applies to it: for the
    RBF kernel, float32 rows scaled for `UNIT_KERNEL`.
    """

    kernel: Kernel
    table: Floats
    indices: Ints
    fast_kernel: Kernel
    fast_table: Reals

    @classmethod
    def from_table(
        cls, kernel: Kernel, table: Floats, indices: Ints, *, allow_float32: bool = True
    ) -> KernelOperator:
        if kernel.name != "rbf" or not allow_float32:
            return cls(kernel, table, indices, kernel, table)
        sample = np.sort(table[indices[:: 1 + len(indices) // passes.ORIGIN_SAMPLE_SIZE]], axis=0)
        origins = sample[None, len(sample) // 2].repeat(1 + 256 // table.shape[1], axis=0).ravel()
        scale, scaled = math.sqrt(passes.get_exponent_scale(kernel)), np.empty(table.shape, "f4")

        def convert_span(span: slice) -> None:
            loops.scale_rows(table[span].ravel(), origins, scale, scaled[span].ravel())

        run_tasks(convert_span, split_range(len(table), 1 + CONVERSION_ENTRIES // table.shape[1]))
        spreads = scale * (sample[-1] - sample[0])
        if spreads.dot(spreads) < MIN_SCALED_SPREAD**2 and np.abs(scaled).max() < MIN_SCALED_SPREAD:
            return cls(kernel, table, indices, kernel, table)
        return cls(kernel, table, indices, UNIT_KERNEL, scaled)

    def __len__(self) -> int:
        return len(self.indices)

    @property
    def has_float32(self) -> bool:
        return self.fast_table is not self.table

    def select_rows(self, positions: Ints) -> KernelOperator:
        """Return the operator on a subset of the rows."""
        indices = self.indices.take(positions)
        return KernelOperator(self.kernel, self.table, indices, self.fast_kernel, self.fast_table)

    def drop_float32(self) -> KernelOperator:
        """Return the operator whose estimates are in float64."""
        return KernelOperator(self.kernel, self.table, self.indices, self.kernel, self.table)

    def get_indices(self, positions: Ints | None) -> Ints:
        return self.indices if positions is None else self.indices.take(positions)

    def gather_rows(self, positions: Ints | None = None) -> Floats:
        return self.table.take(self.get_indices(positions), axis=0)

    def gather_fast_rows(self, positions: Ints | None = None) -> Reals:
        return self.fast_table.take(self.get_indices(positions), axis=0)

    def multiply(
        self, queries: Ints, centers: Ints, weights: Floats, magnitude: float = 0.0
    ) -> tuple[Floats, float]:
        """Return K[queries, centers] @ weights in float64, and its error beyond rounding.

        The error is a fraction of max(sum, `magnitude`).
        """
        kernel, rows = self.kernel, self.gather_rows(centers)
        if len(queries) * len(centers) > MIN_FITTING_COST:
            query_rows = rows if queries is centers else self.gather_rows(queries)
            sums = multiply_low_rank(
                kernel, query_rows, rows, weights, magnitude=magnitude, min_cost=MIN_FITTING_COST
            )
            if sums is not None:
                return sums, LOW_RANK_TOLERANCE
        is_sparse = passes.find_sparse_origin(kernel, rows) is not None
        error = is_sparse * passes.SPARSE_ERROR_PER_COLUMN * rows.shape[1]
        if queries is centers:
            return passes.multiply_symmetric(kernel, rows, weights), error
        indices = self.get_indices(queries)
        return passes.multiply_kernel(kernel, self.table, rows, weights, indices), error

    def estimate_product(self, queries: Ints | None, centers: Ints, weights: Floats) -> Floats:
        """Return K[queries, centers] @ weights in the precision of `fast_table`."""
        rows, indices = self.gather_fast_rows(centers), self.get_indices(queries)
        return passes.multiply_kernel(self.fast_kernel, self.fast_table, rows, weights, indices)

    def screen_rows(
        self, queries: Ints, centers: Ints, weights: Floats, threshold: float
    ) -> Floats:
        """Return cheap lower bounds on the product, which may be 0 unless they exceed `threshold`.

        This and both `compute_*_bounds` methods need `has_float32`.
        """
        indices, rows = self.get_indices(queries), self.gather_fast_rows(centers)
        return screen_queries(self.fast_table, indices, rows, weights, threshold)

    def compute_lower_bounds(
        self, queries: Ints, centers: Ints, weights: Floats, threshold: float
    ) -> Floats:
        """As `screen_rows`, and as tight as float32 allows."""
        bounds = self.screen_rows(queries, centers, weights, threshold)
        failed = (bounds == 0).nonzero()[0]
        indices, rows = self.get_indices(queries[failed]), self.gather_fast_rows(centers)
        bounds[failed] = compute_float32_bounds(
            self.fast_table, indices, rows, weights, threshold / 2
        )
        return bounds

    def compute_change_bounds(self, queries: Ints, centers: Ints, step: Floats) -> Floats:
        """Return a lower bound on K[queries, centers] @ step, for a `step` of any sign."""
        rows, indices = self.gather_fast_rows(centers), self.get_indices(queries)
        sums = passes.multiply_kernel(
            UNIT_KERNEL, self.fast_table, rows, step, indices, allow_sparse=False
        )
        return sums - compute_error_bound(rows, step)

    def compute_diagonal(self) -> Floats:
        """Return K(x, x) for each row."""
        if self.kernel.radial:
            return np.ones(len(self))
        rows = self.gather_rows()
        blocks = (rows[span] for span in split_range(len(rows), DIAGONAL_BLOCK_SIZE))
        return np.concatenate(
            [passes.evaluate_matrix(self.kernel, block, block, 0.0).diagonal() for block in blocks]
        )
