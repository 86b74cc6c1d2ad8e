"""Validation of the parameters of `OneClassSVM` and of its `fit`."""

from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils.validation import check_array

from ocsvm_cli.arrays import Floats
from ocsvm_cli.config.model import FitConfig
from ocsvm_cli.config.validation import validate_config
from ocsvm_cli.errors import InputError

MODEL_PARAMETERS = ("nu", "gamma", "kernel", "degree", "coef0", "trim", "regimes", "views")
OTHER_PARAMETERS = ("scale", "pca", "stretch", "threshold", "rate", "solver", "tol", "max_iter")


def resolve_config(detector: Any, **overrides: object) -> FitConfig:
    """Return the config that the parameters of `detector` and the `overrides` stand for."""
    values = {name: getattr(detector, name) for name in (*MODEL_PARAMETERS, *OTHER_PARAMETERS)}
    values |= overrides
    try:
        return _create_config(detector.seed, **values)
    except TypeError:  # an unhashable value, which validation names
        return _create_config.__wrapped__(detector.seed, **values)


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


def resolve_categorical(detector: Any) -> set[int]:
    """Return the column indices that the parameter `categorical` gives by name or by index."""
    requested = () if detector.categorical is None else detector.categorical
    names, column_count = list(getattr(detector, "feature_names_in_", ())), detector.n_features_in_
    indices = set()
    for column in [requested] if isinstance(requested, str | int) else requested:
        if isinstance(column, str) and column in names:
            indices.add(names.index(column))
        elif isinstance(column, int | np.integer) and -column_count <= column < column_count:
            indices.add(int(column) % column_count)
        else:
            raise InputError(f"categorical has {column!r}, which is not a column of X.")
    return indices
