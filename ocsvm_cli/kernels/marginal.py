"""The RBF kernel over a row's observed values only."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ocsvm_cli.arrays import Bools, Floats, Ints
from ocsvm_cli.kernels import passes
from ocsvm_cli.kernels.kernel import Kernel
from ocsvm_cli.kernels.sums import add_self_terms, compute_shifted_log_sums
lazy from ocsvm_cli.kernels.compiled import loops


@dataclass(frozen=True, eq=False)
class MarginalKernel:
    """Kernel sums over `centers`, with each distance minimized over the missing values.

    The RBF kernel of that distance is proportional to its integral over the missing values.
    Points are rows times `matrix`, whose product with its transpose is `metric`; None is the
    identity. In each method, `missing` masks the columns of those rows.
    """

    centers: Floats
    gamma: float
    matrix: Floats | None
    metric: Floats | None

    @cached_property
    def _panels(self) -> Floats:
        return passes.create_panels(passes.require_floats(self.centers))

    @cached_property
    def _center_gradients(self) -> Floats:
        """A row for each column of the rows, and a column for each lane of `_panels`."""
        points = np.hstack(tuple(self._panels))
        return points if self.matrix is None else self.matrix @ points

    def project_out_columns(self, points: Floats, missing: Bools) -> Floats:
        """Remove from `points` the directions that the `missing` columns can move them in."""
        if self.matrix is None or self.metric is None:
            return points * ~missing
        directions = self.matrix[missing]
        coefficients = np.linalg.solve(self.metric[np.ix_(missing, missing)], directions)
        return np.asarray(points - (points @ directions.T) @ coefficients)

    def compute_log_sums(
        self,
        queries: Floats,
        missing: Bools,
        weights: Floats,
        self_indices: Ints,
        self_weights: Floats,
    ) -> Floats:
        """As `compute_log_kernel_sums`, integrated over the cells in the mask `missing`."""

        def compute_costs(span: slice) -> Floats:
            return np.maximum(self.compute_matrix(queries[span], missing[span]), 0) * self.gamma

        with np.errstate(all="ignore"):
            log_sums = compute_shifted_log_sums(compute_costs, weights, self_indices)
            return add_self_terms(log_sums, self_indices, self_weights)

    def compute_matrix(self, queries: Floats, missing: Bools) -> Floats:
        """Return the squared distances, with the shape (queries, centers)."""
        queries, kernel = passes.require_floats(queries), Kernel("rbf")
        distances = passes.evaluate_matrix(kernel, queries, self._panels, distances=True)
        query_gradients = queries if self.matrix is None else queries @ self.matrix.T
        counts = missing.sum(axis=1)
        for count in set(counts.tolist()) - {0}:
            rows = np.flatnonzero(counts == count)
            columns = np.ascontiguousarray(missing[rows].nonzero()[1].reshape(-1, count))
            gradients = query_gradients[rows[:, None], columns]
            if self.metric is None:
                for row, row_columns, values in zip(rows, columns, gradients, strict=True):
                    differences = self._center_gradients[row_columns] - values[:, None]
                    distances[row] -= np.einsum("kj,kj->j", differences, differences)
                continue
            # By the Schur complement, the distance falls by gᵀB⁻¹g, where B is the metric's block.
            blocks = self.metric[columns[:, :, None], columns[:, None, :]]
            factors = np.linalg.inv(np.linalg.cholesky(blocks))
            offsets = np.matvec(factors, gradients)
            loops.subtract_projections(
                distances, rows, self._center_gradients, columns, factors, offsets
            )
        return distances[:, : len(self.centers)]
