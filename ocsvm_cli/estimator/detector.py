"""The model as a scikit-learn outlier detector."""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse
from sklearn.base import OutlierMixin
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import Tags, gen_batches
from sklearn.utils.validation import check_is_fitted

from ocsvm_cli.arrays import Floats, Ints
from ocsvm_cli.estimator.validation import ValidatingEstimator, validate_confirmed, validate_weights
from ocsvm_cli.formatting import format_count
from ocsvm_cli.kernels.sparse import compute_sparse_kernel_matrix
from ocsvm_cli.model.fitting import FitResult, fit_model
from ocsvm_cli.model.model import FittedModel
from ocsvm_cli.model.scores import Scores
from ocsvm_cli.model.training_data import TrainingData
from ocsvm_cli.preprocessing.row_hash import find_hashes, hash_rows

type Auto = Literal["auto"]

BATCH_VALUES = 2**21
"""The kernel values of the sparse rows that are scored at once."""


@dataclass(kw_only=True, repr=False, eq=False)
class OneClassSVM(OutlierMixin, ValidatingEstimator):  # type: ignore[misc]
    """A One-Class SVM with the command line's defaults.

    `OneClassSVM(nu=0.05, gamma=1.0, scale="none", threshold="boundary")` is the plain problem that
    LIBSVM solves. `X` is an array, a sparse matrix, or a pandas, Polars or pyarrow frame, whose
    text columns are categories. Except in the plain problem, a frame's identifiers and counters
    are no features. A row with NaN is scored by its other values; one with an infinity is flagged.

    Parameters
    ----------
    nu, gamma, kernel, degree, coef0, trim, regimes, views : the config keys `model.*`.
    scale, pca, stretch : `preprocess.*`.
    threshold, rate : `threshold.rule` and `threshold.rate`.
    solver, tol, max_iter : `solver.name`, `solver.tol` and `solver.max_iter`.
    seed : seeds the folds and the imputation.
    categorical : the names or indices of numeric columns that hold category codes.

    Attributes
    ----------
    alpha_ : (n_samples,) multipliers, which sum to 1 in each regime.
    nu_, gamma_, rho_, certificate_ : the values used and the certificate, of the last regime.
    certificates_ : the certificate of each view, by name. The attributes above are the local one's.
    offset_ : `decision_function` is `score_samples - offset_`.
    notes_ : sentences on the rows and columns that the fit left out.
    """

    nu: float | Auto = "auto"
    gamma: float | Auto = "auto"
    kernel: str = "rbf"
    degree: int = 3
    coef0: float = 0.0
    trim: float | Auto = "auto"
    regimes: int = 1
    views: str = "auto"
    scale: str = "zscore"
    pca: float | None = None
    stretch: bool = True
    threshold: str = "calibrated"
    rate: float = 0.05
    solver: str = "exact"
    tol: float = 1e-6
    max_iter: int | None = None
    seed: int = 0
    categorical: Sequence[str | int] | None = None

    def fit(
        self,
        X: Any,
        y: Any = None,
        sample_weight: ArrayLike | None = None,
        confirmed: ArrayLike | None = None,
    ) -> Self:
        """Fit on `X`, (n_samples, n_features), with optional (n_samples,) weights; ignore `y`.

        `confirmed` has 1 for each confirmed anomaly, 0 for a confirmed normal row, and else NaN.
        """
        training = self._convert_training_rows(X)
        rows, config = training.rows, self._config
        training = replace(training, weights=validate_weights(sample_weight, len(rows)))
        training = replace(training, confirmed=validate_confirmed(confirmed, len(rows)))
        calibrated = config.threshold.rule == "calibrated"
        fit = fit_model(training, config, calibrate=calibrated)
        # The boundary rule needs no calibration, so that waits until `p_value` is called.
        self._uncalibrated = None if calibrated else replace(training, rows=rows.copy())
        self._model, svm = fit.model, fit.model.svms[-1]
        self.certificate_, self.rho_, self.nu_ = svm.certificate, svm.certificate.rho, svm.nu
        self.certificates_ = {name: each.certificate for name, each in fit.model.view_svms.items()}
        self.gamma_ = (self._sparse_kernel or svm.kernel).gamma
        self.alpha_ = _compute_row_multipliers(fit.model, training)
        self.notes_ += fit.notes
        self.n_iter_ = max(fit.trace[-1].step if fit.trace else 0, 1)
        self.offset_ = self.rho_ - svm.certificate.slack
        if fit.model.calibration is not None:
            self.offset_ = -fit.model.calibration.reference.compute_cutoff(config.threshold.rate)
        self._warn_about_fit(fit, training)
        return self

    def anomaly_score(self, X: Any) -> Floats:
        """Return (n_samples,) scores; higher is more anomalous, and NaN is a row with no values."""
        return self._score_rows(X).score

    def p_value(self, X: Any) -> Floats:
        """Return for each row the probability that a normal row scores at least as high."""
        check_is_fitted(self)
        if self._uncalibrated is not None:
            calibration = fit_model(self._uncalibrated, self._config).model.calibration
            self._model, self._uncalibrated = replace(self._model, calibration=calibration), None
        return self._score_rows(X).p_value

    def score_samples(self, X: Any) -> Floats:
        """Return `-anomaly_score`, or f under the `boundary` rule; higher is more normal."""
        scores = self._score_rows(X)
        if self._config.threshold.rule == "calibrated":
            return -scores.score
        return np.asarray(scores.margin + scores.slack + self.offset_)

    def decision_function(self, X: Any) -> Floats:
        """Return `score_samples - offset_`, which is negative exactly for a flagged row."""
        return np.asarray(self.score_samples(X) - self.offset_)

    def predict(self, X: Any) -> Ints:
        """Return −1 for a flagged row and 1 for any other; a row with no values warns."""
        decisions = self.decision_function(X)
        if unscored_count := int(np.count_nonzero(np.isnan(decisions))):
            message = (
                f"X has {format_count(unscored_count, 'row')} with no values, which cannot be "
                "scored: predict gives -1 there, and anomaly_score NaN."
            )
            warnings.warn(message, stacklevel=2)
        return np.where(decisions >= 0, 1, -1)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.sparse = True
        tags.input_tags.pairwise = self.kernel == "precomputed"
        return tags

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "_model")

    def _score_rows(self, X: Any) -> Scores:
        if not self.__sklearn_is_fitted__():
            check_is_fitted(self)
        rows = self._convert_rows(X, reset=False)
        rule = self._config.threshold.rule
        if (kernel := self._sparse_kernel) is None:
            return self._model.score(rows, rule)
        rows = sparse.csr_array(rows)
        centers = self._sparse_centers
        batches = gen_batches(rows.shape[0], 1 + BATCH_VALUES // centers.shape[0])
        matrices = (compute_sparse_kernel_matrix(kernel, rows[batch], centers) for batch in batches)
        first, *others = (self._model.score(matrix, rule) for matrix in matrices)
        return first.append_rows(*others)

    def _warn_about_fit(self, fit: FitResult, training: TrainingData) -> None:
        if fit.notes and (
            count := int(np.count_nonzero(~TrainingData(training.rows).find_usable_rows()))
        ):
            message = f"Training left out {format_count(count, 'row')} with inf or no values."
            warnings.warn(message, stacklevel=3)
        if self.offset_ == -np.inf:
            message = f"There are too few distinct rows for a p-value to reach {self.rate:g}."
            warnings.warn(message, stacklevel=3)
        if not fit.converged:
            message = f"The fit has not converged: {self.certificate_}"
            warnings.warn(message, ConvergenceWarning, stacklevel=3)


def _compute_row_multipliers(model: FittedModel, training: TrainingData) -> Floats:
    """Return α for each training row. The copies of a row share its α by their weights."""
    svms = model.svms
    multipliers, alpha = np.concatenate([svm.alpha for svm in svms]), np.zeros(len(training.rows))
    if all(svm.duplicate_counts.max() == 1 for svm in svms):
        alpha[np.concatenate([svm.source_indices for svm in svms])] = multipliers
        return alpha
    support_hashes = np.concatenate([svm.row_hashes for svm in svms])
    order = np.argsort(support_hashes)
    row_hashes = hash_rows(model.imputer.fill_optional(training.rows))
    indices = find_hashes(row_hashes, support_hashes[order])
    is_support = (indices >= 0) & training.find_usable_rows()
    vectors = order[indices[is_support]]
    weights = np.ones(len(vectors)) if training.weights is None else training.weights[is_support]
    alpha[is_support] = multipliers[vectors] * weights / np.bincount(vectors, weights)[vectors]
    return alpha
