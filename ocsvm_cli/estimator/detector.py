"""The model as a scikit-learn outlier detector."""

import warnings
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, Literal, Self

import narwhals as nw
import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse
from sklearn.base import BaseEstimator, OutlierMixin
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted, validate_data

from ocsvm_cli.arrays import Floats, Ints
from ocsvm_cli.errors import InputError
from ocsvm_cli.estimator.inputs import (
    FrameSchema,
    SparseKernelMap,
    compute_total_variance,
    infer_frame_schema,
)
from ocsvm_cli.estimator.parameters import (
    resolve_categorical,
    resolve_config,
    validate_confirmed,
    validate_weights,
)
from ocsvm_cli.formatting import format_count
from ocsvm_cli.kernels import Kernel
from ocsvm_cli.kernels.sparse import should_densify
from ocsvm_cli.model.fitting import FitResult, fit_model
from ocsvm_cli.model.scores import Scores
from ocsvm_cli.model.training_data import TrainingData
from ocsvm_cli.parallel.fork import check_polars_after_fork
from ocsvm_cli.preprocessing.row_hash import find_hashes, hash_rows

type Auto = Literal["auto"]

MAX_SPARSE_ROWS = 20_000
"""Wide sparse rows are fitted through their kernel matrix, which takes 3.2 GB at this size."""


class OneClassSVM(OutlierMixin, BaseEstimator):  # type: ignore[misc]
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

    def __init__(
        self,
        *,
        nu: float | Auto = "auto",
        gamma: float | Auto = "auto",
        kernel: str = "rbf",
        degree: int = 3,
        coef0: float = 0.0,
        trim: float | Auto = "auto",
        regimes: int = 1,
        views: str = "auto",
        scale: str = "zscore",
        pca: float | None = None,
        stretch: bool = True,
        threshold: str = "calibrated",
        rate: float = 0.05,
        solver: str = "exact",
        tol: float = 1e-6,
        max_iter: int | None = None,
        seed: int = 0,
        categorical: Sequence[str | int] | None = None,
    ) -> None:
        self.nu = nu
        self.gamma = gamma
        self.kernel = kernel
        self.degree = degree
        self.coef0 = coef0
        self.trim = trim
        self.regimes = regimes
        self.views = views
        self.scale = scale
        self.pca = pca
        self.stretch = stretch
        self.threshold = threshold
        self.rate = rate
        self.solver = solver
        self.tol = tol
        self.max_iter = max_iter
        self.seed = seed
        self.categorical = categorical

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
        self._config = resolve_config(self)
        self._frame_schema: FrameSchema | None = None
        self._sparse_map: SparseKernelMap | None = None
        self.notes_: list[str] = []
        rows = self._validate_rows(X, reset=True)
        if sparse.issparse(rows):
            rows = self._prepare_sparse_fit(rows)
        elif self.kernel == "precomputed" and rows.shape[0] != rows.shape[1]:
            raise InputError(f"A precomputed kernel must be square, not {rows.shape}.")
        training = self._create_training_data(rows, sample_weight)
        training = replace(training, confirmed=validate_confirmed(confirmed, len(rows)))
        config = self._config
        calibrated = config.threshold.rule == "calibrated"
        fit = fit_model(training, config, calibrate=calibrated)
        # The boundary rule needs no calibration, so that waits until `p_value` is called.
        self._uncalibrated = None if calibrated else replace(training, rows=rows.copy())
        self._model, svm = fit.model, fit.model.svms[-1]
        self.certificate_, self.rho_, self.nu_ = svm.certificate, svm.certificate.rho, svm.nu
        self.certificates_ = {name: each.certificate for name, each in fit.model.view_svms.items()}
        self.gamma_ = (self._sparse_map or svm).kernel.gamma
        self.alpha_ = _compute_row_multipliers(fit, training)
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
        rows, rule = self._validate_rows(X, reset=False), self._config.threshold.rule
        if self._sparse_map is None:
            return self._model.score(rows, rule)
        scores, start = Scores.create_unscored(rows.shape[0]), 0
        for batch in self._sparse_map.iter_batches(sparse.csr_array(rows)):
            scores.assign_rows(
                slice(start, start := start + len(batch)), self._model.score(batch, rule)
            )
        return scores

    def _validate_rows(self, X: Any, *, reset: bool) -> Any:
        """Return `X` as float64 rows: dense, unless it is sparse and wide."""
        names = list(getattr(self, "feature_names_in_", ()))
        if type(X) is np.ndarray and X.dtype == np.float64 and X.ndim == 2 and X.size and not names:
            if reset:  # scikit-learn's checks take as long as a small fit
                self.n_features_in_ = X.shape[1]
            if X.shape[1] == self.n_features_in_ and self._frame_schema is None:
                return np.ascontiguousarray(X)
        frame = nw.from_native(X, eager_only=True, pass_through=True)
        if isinstance(frame, nw.DataFrame):
            check_polars_after_fork()
            if not reset and names and set(names) <= set(frame.columns):
                frame = frame.select(names)
            if len(frame):
                return self._convert_frame(frame, reset=reset)
        elif self._frame_schema is not None and self._frame_schema.text_indices:
            raise InputError("The training data had text columns, so X must be a frame too.")
        rows = validate_data(
            self,
            X,
            reset=reset,
            dtype=np.float64,
            order="C",
            accept_sparse="csr",
            ensure_all_finite=False,
        )
        if self._frame_schema is not None:
            rows = rows[:, list(self._frame_schema.feature_indices)]
        if not sparse.issparse(rows):
            return rows
        stays_sparse = self.kernel != "precomputed" and not should_densify(rows)
        return rows if (stays_sparse if reset else self._sparse_map) else rows.toarray()

    def _convert_frame(self, frame: nw.DataFrame[Any], *, reset: bool) -> Floats:
        validate_data(self, frame.to_native(), reset=reset, skip_check_array=True)
        numeric_schema = FrameSchema(tuple(range(self.n_features_in_)), frozenset())
        if reset:
            is_plain_problem = self.kernel == "precomputed" or (
                self.scale == "none" and self.threshold == "boundary"
            )
            schema, self.notes_ = infer_frame_schema(
                frame, self._resolve_categorical(), drop_counters=not is_plain_problem
            )
            self._frame_schema = None if schema == numeric_schema else schema
        return (self._frame_schema or numeric_schema).convert_frame(frame)

    def _prepare_sparse_fit(self, rows: Any) -> Floats:
        """Switch to a precomputed kernel, and return the kernel matrix of the sparse `rows`."""
        if rows.shape[0] > MAX_SPARSE_ROWS or not np.isfinite(rows.data).all():
            raise InputError(
                f"A wide sparse X must be finite and have at most {MAX_SPARSE_ROWS:,} rows; it "
                f"has {rows.shape[0]:,}. Reduce its columns first, as with TruncatedSVD."
            )
        if self.pca is not None or self.regimes != 1 or self.categorical is not None:
            raise InputError("pca, regimes and categorical need a dense or a narrow X.")
        model, rows = self._config.model, sparse.csr_array(rows, copy=True)
        gamma = model.given_gamma or 1 / (compute_total_variance(rows) or 1.0)
        self._sparse_map = SparseKernelMap(
            Kernel(model.kernel, gamma, model.degree, model.coef0), rows
        )
        self._config = resolve_config(self, kernel="precomputed")
        self.notes_.append("X is sparse and wide, so its columns are not scaled.")
        return self._sparse_map.compute_rows(rows)

    def _resolve_categorical(self) -> set[int]:
        requested = () if self.categorical is None else self.categorical
        names = tuple(getattr(self, "feature_names_in_", ()))
        return resolve_categorical(requested, names, self.n_features_in_)

    def _create_training_data(self, rows: Floats, sample_weight: ArrayLike | None) -> TrainingData:
        weights = validate_weights(sample_weight, len(rows))
        names, schema = tuple(getattr(self, "feature_names_in_", ())), self._frame_schema
        categorical = self._resolve_categorical()
        if schema is not None:
            categorical |= schema.text_indices
            indices = schema.feature_indices
            categorical = {indices.index(index) for index in categorical if index in indices}
            names = tuple(names[index] for index in indices) if names else ()
        return TrainingData(
            rows, weights, categorical=tuple(sorted(categorical)), feature_names=names
        )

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


def _compute_row_multipliers(fit: FitResult, training: TrainingData) -> Floats:
    """Return α for each training row. The copies of a row share its α by their weights."""
    svms = fit.model.svms
    multipliers, alpha = np.concatenate([svm.alpha for svm in svms]), np.zeros(len(training.rows))
    if all(svm.duplicate_counts.max() == 1 for svm in svms):
        alpha[np.concatenate([svm.source_indices for svm in svms])] = multipliers
        return alpha
    support_hashes = np.concatenate([svm.row_hashes for svm in svms])
    order = np.argsort(support_hashes)
    row_hashes = hash_rows(fit.model.imputer.fill_optional(training.rows))
    indices = find_hashes(row_hashes, support_hashes[order])
    is_support = (indices >= 0) & training.find_usable_rows()
    vectors = order[indices[is_support]]
    weights = np.ones(len(vectors)) if training.weights is None else training.weights[is_support]
    alpha[is_support] = multipliers[vectors] * weights / np.bincount(vectors, weights)[vectors]
    return alpha
