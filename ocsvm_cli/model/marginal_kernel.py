"""The RBF kernel over a row's observed values only."""

from itertools import pairwise

import numpy as np

from ocsvm_cli.arrays import Bools, Floats, Ints
from ocsvm_cli.kernels import Kernel, compute_distances
from ocsvm_cli.parallel.threads import run_tasks, split_range
from ocsvm_cli.preprocessing.transform import Transform
lazy from ocsvm_cli.kernels.compiled import marginal

TILE_ENTRIES = 2**18
"""The entries of an intermediate array, sized for the processor's cache."""
CHUNK_SIZE = 512
"""The centers that the compiled loop keeps in the first-level cache."""


def project_out_columns(transform: Transform, points: Floats, missing: Bools) -> Floats:
    """Remove from `points` the directions that the `missing` expanded columns can move them in."""
    if transform.matrix is None or transform.metric is None:
        return points * ~missing
    directions = transform.matrix[missing]
    coefficients = np.linalg.solve(transform.metric[np.ix_(missing, missing)], directions)
    return np.asarray(points - (points @ directions.T) @ coefficients)


class MarginalKernel:
    """Kernel sums over fixed centers, with each distance minimized over the missing values.

    The RBF kernel of that distance is proportional to its integral over the missing values.
    In both methods, `queries` are transformed rows, and `missing` masks their expanded columns.
    """

    def __init__(self, transform: Transform, centers: Floats, gamma: float) -> None:
        self._transform, self._centers, self._gamma = transform, centers, gamma
        matrix = transform.matrix
        self._center_gradients = np.ascontiguousarray(
            centers.T if matrix is None else matrix @ centers.T
        )

    def compute_log_sums(
        self,
        queries: Floats,
        missing: Bools,
        weights: Floats,
        self_indices: Ints,
        self_weights: Floats,
    ) -> Floats:
        """As `compute_log_kernel_sums`, integrated over the cells in the mask `missing`."""
        log_sums = np.empty(len(queries))
        with np.errstate(divide="ignore"):
            log_weights, self_log_weights = np.log(weights), np.log(self_weights)

        def sum_tile(tile: slice) -> None:
            marginal.sum_exponentials(
                self.compute_matrix(queries[tile], missing[tile]),
                self._gamma,
                log_weights,
                self_indices[tile],
                self_log_weights[tile],
                log_sums[tile],
            )

        run_tasks(sum_tile, split_range(len(queries), 1 + TILE_ENTRIES // len(weights)))
        return log_sums

    def compute_matrix(self, queries: Floats, missing: Bools) -> Floats:
        """Return the squared distances, with the shape (queries, centers)."""
        distances = np.ascontiguousarray(compute_distances(Kernel("rbf"), queries, self._centers))
        matrix, metric, counts = self._transform.matrix, self._transform.metric, missing.sum(axis=1)
        query_gradients = queries if matrix is None else queries @ matrix.T
        # Runs of rows with equally many missing columns are solved together.
        starts = np.flatnonzero(np.diff(counts, prepend=-1)).tolist()
        for start, stop in pairwise([*starts, len(counts)]):
            if not (count := counts[start]):
                continue
            columns = np.ascontiguousarray(missing[start:stop].nonzero()[1].reshape(-1, count))
            gradients = np.take_along_axis(query_gradients[start:stop], columns, axis=1)
            if metric is None:
                for index, row_columns in enumerate(columns):
                    differences = self._center_gradients[row_columns] - gradients[index, :, None]
                    distances[start + index] -= np.einsum("kj,kj->j", differences, differences)
                continue
            # By the Schur complement, the distance falls by gᵀB⁻¹g, where B is the metric's block.
            blocks = metric[columns[:, :, None], columns[:, None, :]]
            factors = np.linalg.inv(np.linalg.cholesky(blocks))
            marginal.subtract_projections(
                distances[start:stop],
                self._center_gradients,
                columns,
                factors,
                np.einsum("iab,ib->ia", factors, gradients),
                np.empty(CHUNK_SIZE),
            )
        return distances
