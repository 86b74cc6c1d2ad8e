"""One solved One-Class SVM: its support vectors, and scoring against them."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from ocsvm_cli.arrays import Aligned, Bools, Floats, Ints, Transient
from ocsvm_cli.kernels import Kernel, KernelExpansion
from ocsvm_cli.kernels.marginal import MarginalKernel
from ocsvm_cli.preprocessing.row_hash import RowHashes, find_hashes, hash_rows
from ocsvm_cli.preprocessing.transform import Transform
from ocsvm_cli.solver import Certificate, TracePoint

RELATIVE_ROUNDING_ERROR = 1e-13
MAX_TIE_TOLERANCE = 1e-5
"""As a fraction of ρ. A larger slack is that of an unfinished fit, and makes no ties."""
MIN_SHARED_PATTERN_ROWS = 12
"""With this many rows that miss the same values, projecting the support vectors is faster."""


@dataclass(frozen=True, eq=False)
class FittedSvm:
    """f(x) = Σ `alpha`[j] K(x, `rows`[j]), with both rows mapped by `transform`."""

    transform: Transform
    kernel: Kernel
    nu: float
    n_rows: int
    certificate: Certificate
    rows: Aligned[Floats]
    """The support vectors in the user's units, with their missing values imputed."""
    alpha: Aligned[Floats]
    duplicate_counts: Aligned[Ints]
    row_hashes: Aligned[RowHashes]
    source_indices: Transient[Ints] = field(default_factory=lambda: np.empty(0, np.intp))
    """The index of each support vector in the training data."""
    trace: Transient[Sequence[TracePoint]] = ()
    """The solver's steps."""
    robust_weights: Transient[Floats | float] = 1.0
    """The factor on the weight of each fitted row, which other views reuse."""
    query_transform: Transient[Transform | None] = None
    """For a fold: maps the scored rows in place of `transform`."""

    @cached_property
    def support_points(self) -> Floats:
        """The support vectors in the kernel's space."""
        return self.transform.apply(self.rows)

    @cached_property
    def _expansion(self) -> KernelExpansion:
        return KernelExpansion(self.kernel, self.support_points, self.alpha)

    @cached_property
    def marginal_kernel(self) -> MarginalKernel:
        matrix, metric = self.transform.matrix, self.transform.metric
        return MarginalKernel(self.support_points, self.kernel.gamma, matrix, metric)

    @cached_property
    def _hash_index(self) -> tuple[RowHashes, Ints]:
        order = np.argsort(self.row_hashes, kind="stable")
        return self.row_hashes[order], np.append(order, -1)

    def find_support_indices(self, row_hashes: RowHashes | None, row_count: int) -> Ints:
        """Return the index of the support vector that each row is a copy of, or −1."""
        # A single support vector must stay in its own sum, or nothing would be left of it.
        if row_hashes is None or (len(self.alpha) == 1 and self.duplicate_counts[0] == 1):
            return np.full(row_count, -1)
        sorted_hashes, order = self._hash_index
        return order[find_hashes(row_hashes, sorted_hashes)]

    def select_support(self, indices: Ints) -> FittedSvm:
        """Return a copy with only the support vectors at `indices`."""
        names = "rows", "alpha", "duplicate_counts", "row_hashes"
        return replace(self, **{name: getattr(self, name)[indices] for name in names})

    def rehash_rows(self) -> FittedSvm:
        """Return a copy that recognizes its support vectors by their imputed values."""
        return replace(self, row_hashes=hash_rows(self.rows))

    def score_rows(
        self, rows: Floats, row_hashes: RowHashes | None = None, missing: Bools | None = None
    ) -> tuple[Floats, Floats]:
        """Return the score and f of each finite row.

        Given `row_hashes`, a support vector's score leaves out its own term. The RBF kernel is
        integrated over the cells in the mask `missing`; other kernels use the values in `rows`.
        """
        rho, slack = self.certificate.rho, self.certificate.slack
        queries = (self.query_transform or self.transform).apply(rows)
        if self.kernel.radial:
            self_indices = self.find_support_indices(row_hashes, len(rows))
            if missing is None or self.kernel.name != "rbf":
                log_sums = self._compute_log_sums(queries, self._expansion, self_indices)
            else:
                log_sums = self._compute_marginal_log_sums(queries, self_indices, missing)
            f, scores = np.exp(log_sums), np.log(rho) - log_sums
            differences = np.abs(f - rho)
            if (known := self_indices[self_indices >= 0]).size:
                f[self_indices >= 0] += self.alpha[known] / self.duplicate_counts[known]
        else:
            f = self._compute_sums(queries)
            scores, differences = rho - f, np.abs(f - rho)
        # Rows on the boundary tie. Left to rounding, their order would differ from run to run.
        rounding_error = RELATIVE_ROUNDING_ERROR * abs(rho)
        scores[differences <= min(max(slack, rounding_error), MAX_TIE_TOLERANCE * abs(rho))] = 0.0
        f[np.abs(f - rho) <= rounding_error] = rho
        return scores, f

    def _compute_other_copies_alpha(self, self_indices: Ints) -> Floats:
        return self.alpha[self_indices] * (1 - 1 / self.duplicate_counts[self_indices])

    def _compute_log_sums(
        self, queries: Floats, expansion: KernelExpansion, self_indices: Ints
    ) -> Floats:
        if self_indices.max(initial=-1) < 0:
            return expansion.compute_log_sums(queries)
        self_weights = self._compute_other_copies_alpha(self_indices)
        return expansion.compute_log_sums(queries, self_indices, self_weights)

    def _compute_marginal_log_sums(
        self, queries: Floats, self_indices: Ints, missing: Bools
    ) -> Floats:
        log_sums = np.empty(len(queries))
        _, pattern_indices, counts = np.unique(
            hash_rows(missing.astype(float)), return_inverse=True, return_counts=True
        )
        missing = missing[:, self.transform.map_to_features(missing.shape[1])]
        for pattern_index in np.flatnonzero(counts >= MIN_SHARED_PATTERN_ROWS):
            indices = np.flatnonzero(pattern_indices == pattern_index)
            projected_queries, projected_centers = (
                self.marginal_kernel.project_out_columns(points, missing[indices[0]])
                for points in (queries[indices], self.support_points)
            )
            expansion = KernelExpansion(self.kernel, projected_centers, self.alpha)
            log_sums[indices] = self._compute_log_sums(
                projected_queries, expansion, self_indices[indices]
            )
        remaining = np.flatnonzero(counts[pattern_indices] < MIN_SHARED_PATTERN_ROWS)
        remaining = remaining[np.argsort(missing[remaining].sum(axis=1), kind="stable")]
        if len(remaining):
            remaining_self_indices = self_indices[remaining]
            log_sums[remaining] = self.marginal_kernel.compute_log_sums(
                queries[remaining],
                missing[remaining],
                self.alpha,
                remaining_self_indices,
                self._compute_other_copies_alpha(remaining_self_indices),
            )
        return log_sums

    def _compute_sums(self, queries: Floats) -> Floats:
        if self.kernel.name != "precomputed":
            return self._expansion.compute_sums(queries)
        # A support vector is the index of a training row, and a query is a row of kernel values.
        return np.asarray(queries[:, self.rows[:, 0].astype(np.intp)] @ self.alpha)


def score_regimes(
    svms: Sequence[FittedSvm],
    rows: Floats,
    row_hashes: RowHashes | None = None,
    missing: Bools | None = None,
) -> tuple[Floats, Floats, Ints]:
    """Return each row's lowest score over the regimes, its f there, and that regime's index."""
    scores, f = svms[0].score_rows(rows, row_hashes, missing)
    regimes = np.zeros(len(rows), np.intp)
    for index, svm in enumerate(svms[1:], start=1):
        other_scores, other_f = svm.score_rows(rows, row_hashes, missing)
        lower = other_scores < scores
        scores[lower], f[lower], regimes[lower] = other_scores[lower], other_f[lower], index
    return scores, f, regimes
