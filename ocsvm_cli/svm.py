"""A drop-in replacement for `sklearn.svm.OneClassSVM`, on the certified solver."""

import warnings
from dataclasses import replace
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse
from sklearn import svm
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils.validation import check_array, check_is_fitted, validate_data

from ocsvm_cli.arrays import Floats, Ints
from ocsvm_cli.errors import FitError
from ocsvm_cli.kernels import Kernel, compute_kernel_sums
from ocsvm_cli.kernels.sparse import compute_sparse_kernel_sums, should_densify
from ocsvm_cli.solver import Problem, Solution, solve
from ocsvm_cli.solver.decomposition import solve_sparse
from ocsvm_cli.solver.problem import StoppingCriteria

__all__ = ["OneClassSVM"]

MAX_RELATIVE_GAP = 1e-6
DEGENERATE_WARNING = (
    "The problem is degenerate: the samples surround the origin, so decision_function is 0 for "
    'every sample. Use kernel="rbf", or do not center the columns.'
)


class OneClassSVM(svm.OneClassSVM):  # type: ignore[misc]
    """The One-Class SVM of Schölkopf et al. (2001), with scikit-learn's interface and scales.

    It inherits the parameters and tags, and replaces every method that calls LIBSVM. It does no
    scaling and no calibration; `ocsvm_cli.OneClassSVM` is the detector that does.

    Parameters
    ----------
    kernel : "rbf", "linear", "poly", "sigmoid", "precomputed" or callable
        A callable maps two collections of samples to their kernel matrix.
    degree, coef0 : the degree of "poly"; the constant term of "poly" and "sigmoid".
    gamma : "scale" for 1 / (n_features * X.var()), "auto" for 1 / n_features, or a number.
    tol : the largest KKT violation, on the scale of `decision_function`.
    nu : an upper bound on the fraction of training errors, in (0, 1].
    shrinking, cache_size, verbose : accepted and ignored; the solver sizes its own working set.
    max_iter : the most working sets to solve, or -1 for no limit.

    Attributes
    ----------
    support_ : (n_SV,) indices of the support vectors in the training data.
    support_vectors_ : (n_SV, n_features); sparse after a sparse fit, empty for a given matrix.
    dual_coef_ : (1, n_SV) multipliers, which sum to nu times the total sample weight.
    intercept_, offset_ : (1,) each; `decision_function` is `score_samples - offset_`.
    coef_ : (1, n_features), for the linear kernel only.
    n_support_, n_iter_, fit_status_, shape_fit_ : as in scikit-learn.
    certificate_ : the duality gap and the other facts of the fit, for multipliers that sum to 1.
    """

    def fit(self, X: Any, y: Any = None, sample_weight: ArrayLike | None = None) -> Self:
        """Fit on `X`, (n_samples, n_features), with optional (n_samples,) weights; ignore `y`."""
        self._validate_params()
        if callable(self.kernel):
            self._training_samples = X
        rows = self._validate_rows(X, reset=True)
        self._kernel = self._resolve_kernel(rows)
        included, weights = _select_weighted_samples(sample_weight, rows.shape[0])
        scale = float(self.nu) * (rows.shape[0] if weights is None else weights.sum())
        try:
            solution = self._solve_problem(rows, included, weights, scale)
        except FitError as error:
            raise ValueError(f"The dual coefficients are not finite. {error}") from None
        is_support = solution.alpha > 0
        self.support_ = included[is_support].astype(np.int32)
        self.certificate_ = solution.certificate
        self.dual_coef_ = (scale * solution.alpha[is_support])[None]
        is_given = self._kernel.name == "precomputed"
        self.support_vectors_ = np.empty((0, 0)) if is_given else rows[self.support_]
        if sparse.issparse(rows):
            self.dual_coef_ = type(rows)(self.dual_coef_)
        self.intercept_ = np.array([-scale * self.certificate_.rho])
        self.offset_ = -self.intercept_
        self._n_support = np.array([len(self.support_)], np.int32)
        self.shape_fit_ = getattr(
            X, "shape", rows.shape[:1] if callable(self.kernel) else rows.shape
        )
        self.n_iter_ = max(solution.trace[-1].step if solution.trace else 0, 1)
        self.fit_status_ = int(scale * self.certificate_.kkt_violation > self.tol)
        self._tie_tolerance = min(scale * self.certificate_.slack, self.tol)
        if self.fit_status_:
            message = f"Solver terminated early (max_iter={self.max_iter})."
            warnings.warn(message, ConvergenceWarning, stacklevel=2)
        if solution.is_degenerate:
            warnings.warn(DEGENERATE_WARNING, stacklevel=2)
        return self

    def decision_function(self, X: Any) -> Floats:
        """Return the (n_samples,) signed margins: negative outside the boundary, 0 on it."""
        check_is_fitted(self)
        margins: Floats = self._sum_kernel(self._validate_rows(X, reset=False)) + self.intercept_
        margins[np.abs(margins) <= self._tie_tolerance] = 0.0
        return margins

    def predict(self, X: Any) -> Ints:
        """Return -1 for each sample outside the boundary, and 1 for the others."""
        return np.where(self.decision_function(X) < 0, -1, 1)

    def _get_coef(self) -> Any:
        return self.dual_coef_ @ self.support_vectors_

    def _validate_rows(self, X: Any, *, reset: bool) -> Any:
        """Return `X` as float64 rows or, for a callable kernel, its kernel matrix."""
        if callable(self.kernel):
            matrix = self.kernel(X, self._training_samples)
            return check_array(_convert_to_dense(matrix), dtype=np.float64, order="C")
        if self.kernel == "precomputed" and sparse.issparse(X):
            raise TypeError("Sparse precomputed kernels are not supported.")
        return validate_data(self, X, reset=reset, dtype=np.float64, order="C", accept_sparse="csr")

    def _resolve_kernel(self, rows: Any) -> Kernel:
        if callable(self.kernel) or self.kernel == "precomputed":
            if rows.shape[0] != rows.shape[1]:
                raise ValueError(f"Precomputed matrix must be a square matrix, not {rows.shape}.")
            self._gamma = 0.0
            return Kernel("precomputed")
        if self.gamma == "scale":
            is_sparse = sparse.issparse(rows)
            variance = rows.power(2).mean() - rows.mean() ** 2 if is_sparse else rows.var()
            self._gamma = float(1 / (rows.shape[1] * variance)) if variance else 1.0
        else:
            self._gamma = 1 / rows.shape[1] if self.gamma == "auto" else float(self.gamma)
        return Kernel(self.kernel, self._gamma, int(self.degree), float(self.coef0))

    def _solve_problem(
        self, rows: Any, included: Ints, weights: Floats | None, scale: float
    ) -> Solution:
        nu = float(self.nu)
        max_iter, kernel = None if self.max_iter == -1 else self.max_iter, self._kernel
        criteria = StoppingCriteria(MAX_RELATIVE_GAP, max_iter, float(self.tol) / scale)
        indices = included[:, None].astype(float)
        if kernel.name == "precomputed":
            problem = Problem(indices, weights, nu, replace(kernel, gram=rows))
        else:
            rows = rows[included] if len(included) < rows.shape[0] else rows
            if sparse.issparse(rows) and not should_densify(rows):
                bounds = Problem(indices, weights, nu, kernel).upper_bounds
                return solve_sparse(rows, bounds, kernel, _fill_in_order(bounds), criteria)
            problem = Problem(_convert_to_dense(rows), weights, nu, kernel)
        initial_alpha = None
        if not kernel.definite:  # the start decides which stationary point is reached
            problem = replace(problem, duplicate_counts=np.ones(len(included), np.intp))
            initial_alpha = _fill_in_order(problem.upper_bounds)
        return solve(
            problem,
            tol=criteria.tol,
            max_iter=max_iter,
            max_violation=criteria.max_violation,
            initial_alpha=initial_alpha,
            allow_degenerate=True,
        )

    def _sum_kernel(self, rows: Any) -> Floats:
        coefficients = _convert_to_dense(self.dual_coef_)[0]
        centers = self.support_vectors_
        if self._kernel.name == "precomputed":
            return np.asarray(rows[:, self.support_] @ coefficients)
        if self._kernel.name == "linear":
            return _convert_to_dense(rows @ self.coef_.T).ravel()
        if any(sparse.issparse(each) and not should_densify(each) for each in (rows, centers)):
            return compute_sparse_kernel_sums(self._kernel, rows, centers, coefficients)
        return compute_kernel_sums(
            self._kernel, _convert_to_dense(rows), _convert_to_dense(centers), coefficients
        )


def _fill_in_order(upper_bounds: Floats) -> Floats:
    """Return LIBSVM's starting point: the first multipliers at their bounds, to a sum of 1."""
    return np.clip(1 - (np.cumsum(upper_bounds) - upper_bounds), 0, upper_bounds)


def _convert_to_dense(matrix: Any) -> Floats:
    return np.asarray(matrix.toarray() if sparse.issparse(matrix) else matrix)


def _select_weighted_samples(
    sample_weight: ArrayLike | None, sample_count: int
) -> tuple[Ints, Floats | None]:
    """Return the indices and the weights of the samples whose weight is positive."""
    if sample_weight is None:
        return np.arange(sample_count), None
    weights = check_array(
        sample_weight, ensure_2d=False, dtype=np.float64, input_name="sample_weight"
    )
    if weights.shape != (sample_count,):
        raise ValueError(
            f"sample_weight and X have incompatible shapes: {weights.shape} "
            f"for {sample_count} samples."
        )
    included = np.flatnonzero(weights > 0)
    if not len(included):
        raise ValueError("Invalid input - all samples have zero or negative weights.")
    return included, weights[included]
