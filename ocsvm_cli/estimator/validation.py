"""Validation of the parameters and the arguments of `OneClassSVM`."""

from functools import lru_cache
from typing import Any

import narwhals as nw
import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_array, validate_data

from ocsvm_cli.arrays import Floats
from ocsvm_cli.config.model import FitConfig
from ocsvm_cli.config.validation import validate_config
from ocsvm_cli.errors import InputError
from ocsvm_cli.estimator.inputs import NUMBER_COLUMN, FrameSchema, convert_frame, infer_frame_schema
from ocsvm_cli.kernels import Kernel
from ocsvm_cli.kernels.sparse import compute_sparse_kernel_matrix, should_densify
from ocsvm_cli.model.training_data import TrainingData
from ocsvm_cli.parallel.fork import check_polars_after_fork

MAX_SPARSE_ROWS = 20_000
"""Wide sparse rows are fitted through their kernel matrix, which takes 3.2 GB at this size."""
MODEL_PARAMETERS = ("nu", "gamma", "kernel", "degree", "coef0", "trim", "regimes", "views")
OTHER_PARAMETERS = ("scale", "pca", "stretch", "threshold", "rate", "solver", "tol", "max_iter")


class ValidatingEstimator(BaseEstimator):  # type: ignore[misc]
    """Learns the layout of `X` at the fit, and applies it to each later `X`."""

    def _convert_training_rows(self, X: Any) -> TrainingData:
        self._config = self._resolve_config(self.kernel)
        self._frame_schema: FrameSchema | None = None
        self._sparse_kernel: Kernel | None = None
        self.notes_: list[str] = []
        rows = self._convert_rows(X, reset=True)
        if sparse.issparse(rows):
            rows = self._prepare_sparse_fit(rows)
        elif self.kernel == "precomputed" and rows.shape[0] != rows.shape[1]:
            raise InputError(f"A precomputed kernel must be square, not {rows.shape}.")
        names = tuple(getattr(self, "feature_names_in_", ()))
        categorical = self._resolve_categorical()
        if (schema := self._frame_schema) is not None:
            categorical = {i for i, each in enumerate(schema.values()) if each.type == "category"}
            names = tuple(names[index] for index in schema) if names else ()
        return TrainingData(rows, categorical=tuple(sorted(categorical)), feature_names=names)

    def _convert_rows(self, X: Any, *, reset: bool) -> Any:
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
        elif any(column.type == "category" for column in (self._frame_schema or {}).values()):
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
            rows = rows[:, list(self._frame_schema)]
        if not sparse.issparse(rows):
            return rows
        if reset:
            stays_sparse = self.kernel != "precomputed" and not should_densify(rows)
        else:
            stays_sparse = self._sparse_kernel is not None
        return rows if stays_sparse else rows.toarray()

    def _convert_frame(self, frame: nw.DataFrame[Any], *, reset: bool) -> Floats:
        validate_data(self, frame.to_native(), reset=reset, skip_check_array=True)
        numeric_schema = dict.fromkeys(range(self.n_features_in_), NUMBER_COLUMN)
        if reset:
            is_plain_problem = self.kernel == "precomputed" or (
                self.scale == "none" and self.threshold == "boundary"
            )
            schema, self.notes_ = infer_frame_schema(
                frame, self._resolve_categorical(), drop_counters=not is_plain_problem
            )
            self._frame_schema = None if schema == numeric_schema else schema
        return convert_frame(frame, self._frame_schema or numeric_schema)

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
        total_variance = rows.power(2).sum() / rows.shape[0] - np.square(rows.mean(axis=0)).sum()
        gamma = model.given_gamma or 1 / (float(total_variance) or 1.0)
        self._sparse_kernel = Kernel(model.kernel, gamma, model.degree, model.coef0)
        self._sparse_centers = rows
        self._config = self._resolve_config("precomputed")
        self.notes_.append("X is sparse and wide, so its columns are not scaled.")
        return compute_sparse_kernel_matrix(self._sparse_kernel, rows, rows)

    def _resolve_config(self, kernel: str) -> FitConfig:
        values = {name: getattr(self, name) for name in (*MODEL_PARAMETERS, *OTHER_PARAMETERS)}
        values["kernel"] = kernel
        try:
            return _create_config(self.seed, **values)
        except TypeError:  # an unhashable value, which validation names
            return _create_config.__wrapped__(self.seed, **values)

    def _resolve_categorical(self) -> set[int]:
        """Return the column indices that the parameter `categorical` gives by name or by index."""
        requested = () if self.categorical is None else self.categorical
        names = list(getattr(self, "feature_names_in_", ()))
        column_count = self.n_features_in_
        if isinstance(requested, str | int):
            requested = [requested]
        indices = set()
        for column in requested:
            if isinstance(column, str) and column in names:
                indices.add(names.index(column))
            elif isinstance(column, int | np.integer) and -column_count <= column < column_count:
                indices.add(int(column) % column_count)
            else:
                raise InputError(f"categorical has {column!r}, which is not a column of X.")
        return indices


@lru_cache(maxsize=256, typed=True)
def _create_config(seed: int, **values: Any) -> FitConfig:
    preprocess = {name: values[name] for name in ("scale", "pca", "stretch")}
    document = {
        "seed": seed,
        "model": {name: values[name] for name in MODEL_PARAMETERS},
        "preprocess": {"scale": "none"} if values["kernel"] == "precomputed" else preprocess,
        "solver": {"name": values["solver"], "tol": values["tol"], "max_iter": values["max_iter"]},
        "threshold": {"rule": values["threshold"], "rate": values["rate"]},
    }
    return validate_config(FitConfig, document, {(): "OneClassSVM"})


def validate_weights(sample_weight: ArrayLike | None, row_count: int) -> Floats | None:
    """Return `sample_weight` as a (row_count,) array, or None if it is None."""
    if sample_weight is None:
        return None
    if np.isscalar(sample_weight):
        sample_weight = np.full(row_count, sample_weight)
    weights: Floats = check_array(sample_weight, ensure_2d=False, dtype=np.float64, copy=True)
    if weights.shape != (row_count,) or weights.min() < 0 or not weights.any():
        raise InputError(
            f"sample_weight needs a weight for each of the {row_count} rows, none negative and "
            "not all zero."
        )
    return weights


def validate_confirmed(confirmed: ArrayLike | None, row_count: int) -> Floats | None:
    """Return `confirmed` as a (row_count,) array of 1, 0 and NaN, or None if it is None."""
    if confirmed is None:
        return None
    expected = f"confirmed needs 1 (anomaly), 0 (normal) or NaN for each of the {row_count} rows"
    try:
        labels = np.array(confirmed, np.float64)
    except (TypeError, ValueError) as error:
        raise InputError(f"{expected}: {error}.") from None
    if labels.shape != (row_count,):
        raise InputError(f"{expected}, and has the shape {labels.shape}.")
    if (invalid := np.flatnonzero((labels != 0) & (labels != 1) & ~np.isnan(labels))).size:
        raise InputError(f"{expected}, and has {labels[invalid[0]]:g} at index {invalid[0]}.")
    return labels
