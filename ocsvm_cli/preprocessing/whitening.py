"""Partial whitening (`preprocess.stretch`), so that a broken relation between columns shows."""

from dataclasses import replace

import numpy as np

from ocsvm_cli.arrays import Floats
from ocsvm_cli.kernels import Kernel, compute_distances
from ocsvm_cli.preprocessing.statistics import (
    compute_mean_and_std,
    compute_quartiles,
    select_evenly_spaced,
)
from ocsvm_cli.preprocessing.transform import AsinhFeatures, Transform, compute_asinh
from ocsvm_cli.preprocessing.unique_rows import WeightedRows

WHITENED_WEIGHT = 0.3
"""The whitened distance between neighbors, relative to the plain one (the quality suite)."""
RIDGE = 1e-3
"""Added to each principal variance of the z-scores (the quality suite)."""
ASPECT_RIDGE = 0.02
"""Added as the columns approach the rows in number, where the smallest variances are noise."""
MAX_ASINH_COLUMNS = 512
MAX_WHITENED_COLUMNS = 2000
"""These two limit the expanded columns, since whitening costs their square for each row."""
MIN_ASINH_WIDTH = 1e-6
SPACING_SAMPLE_SIZE = 256


def add_partial_whitening(
    scaling: Transform,
    sample: WeightedRows,
    covariance_weights: Floats,
    strength: float | None = None,
) -> Transform:
    """Add asinh copies to `scaling`, and the metric I + `strength` × inverse covariance.

    Full whitening would amplify noise as much as structure. Without a `strength`, it is chosen
    so that the whitened term is `WHITENED_WEIGHT` of the plain one between neighbors.
    `covariance_weights` replace the rows' weights in the covariance matrix, and may be 0.
    """
    scaled = scaling.apply(sample.rows)
    if len(sample) < 3 or scaled.shape[1] > MAX_WHITENED_COLUMNS:
        return scaling
    asinh_features, expanded = _fit_asinh_features(scaled, sample)
    weighted = expanded * np.sqrt(covariance_weights / covariance_weights.sum())[:, None]
    identity = np.eye(expanded.shape[1])
    aspect_ratio = len(identity) / np.count_nonzero(covariance_weights)
    ridge = RIDGE + ASPECT_RIDGE * min(aspect_ratio, 1.0) ** 2
    precision = np.linalg.inv(weighted.T @ weighted + ridge * identity)
    if strength is None:
        subsample = expanded[select_evenly_spaced(len(expanded), SPACING_SAMPLE_SIZE)]
        whitened = _estimate_spacing(subsample @ np.linalg.cholesky(precision))
        strength = WHITENED_WEIGHT * _estimate_spacing(subsample) / whitened if whitened else 0.0
    matrix = np.linalg.cholesky(identity + strength * precision)
    return replace(
        scaling, asinh_features=asinh_features, matrix=matrix, whitening_strength=strength
    )


def _fit_asinh_features(
    scaled: Floats, sample: WeightedRows
) -> tuple[AsinhFeatures | None, Floats]:
    """Return the asinh copies, and `scaled` with them appended.

    Categories get none, nor do columns of two values, which look the same on any scale.
    """
    by_column = np.ascontiguousarray(scaled[:, : sample.rows.shape[1]].T)
    low, high = by_column.min(axis=1, keepdims=True), by_column.max(axis=1, keepdims=True)
    eligible = ((by_column > low) & (by_column < high)).any(axis=1)
    eligible[list(sample.categorical)] = False
    columns = np.flatnonzero(eligible)
    if not 0 < len(columns) <= MAX_ASINH_COLUMNS - scaled.shape[1]:
        return None, scaled
    values = by_column[columns].T
    low, median, high = compute_quartiles(values, sample.weights)
    width = np.where(high > low, np.maximum(high - low, MIN_ASINH_WIDTH), 1.0)
    copies = compute_asinh((values - median) / width)
    mean, std = compute_mean_and_std(copies, sample.weights)
    std[std == 0] = 1.0
    features = AsinhFeatures(columns, median, width, mean, std)
    return features, np.hstack([scaled, (copies - mean) / std])


def _estimate_spacing(rows: Floats) -> float:
    """Return the median squared distance from a row to its third-nearest neighbor."""
    rank = min(3, len(rows) - 1)
    distances = compute_distances(Kernel("rbf"), rows[::3], rows)
    return float(np.median(np.partition(distances, rank)[:, rank]))
