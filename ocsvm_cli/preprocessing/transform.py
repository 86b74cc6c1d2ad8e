"""The map from a user's features to the space in which the kernel measures distance."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from ocsvm_cli.arrays import Aligned, Bools, Floats, Ints, Transient
from ocsvm_cli.config.model import PreprocessConfig
from ocsvm_cli.errors import InputError
from ocsvm_cli.parallel.threads import run_tasks, split_range
from ocsvm_cli.preprocessing.categories import CategoryEncoding, fit_category_encoding
from ocsvm_cli.preprocessing.statistics import (
    compute_mean_and_std,
    compute_principal_axes,
    compute_quartiles,
)
from ocsvm_cli.preprocessing.unique_rows import WeightedRows

TILE_ROWS = 4096
MAX_PCA_COLUMNS = 10_000
MAX_SCALED_VALUE = 1e140
"""Scaled values are clipped here, so that their squares stay finite."""
CONSTANT_TOLERANCE = 1e-12
"""A constant has changed if it differs by more than this fraction of its value."""
MIN_CONSTANT_Z_SCORE = 10.0
METRIC_RIDGE = 1e-12
"""Keeps the metric of a projection on principal components invertible."""


def compute_asinh(values: Floats) -> Floats:
    """Return `np.arcsinh(values)` in a third of its time, for magnitudes under 1e154."""
    logarithms = np.log(np.abs(values) + np.sqrt(values * values + 1))
    return np.asarray(np.copysign(logarithms, values))


@dataclass(frozen=True, eq=False)
class AsinhFeatures:
    """A copy of some scaled columns on an asinh scale, which spreads out their crowded middle."""

    columns: Ints
    median: Floats
    width: Floats
    mean: Floats
    std: Floats

    def transform_rows(self, scaled: Floats) -> Floats:
        copies = compute_asinh((scaled[:, self.columns] - self.median) / self.width)
        return np.asarray((copies - self.mean) / self.std)


@dataclass(frozen=True, eq=False)
class NormalScores:
    """A copy of some scaled columns, each mapped linearly between its row of `knots`."""

    columns: Aligned[Ints]
    knots: Aligned[Floats]
    values: Aligned[Floats]

    def transform_rows(self, scaled: Floats) -> Floats:
        copies = np.empty((len(scaled), len(self.columns)))
        for index, column in enumerate(self.columns):
            copies[:, index] = np.interp(scaled[:, column], self.knots[index], self.values[index])
        return copies


@dataclass(frozen=True, eq=False)
class ConstantColumns:
    """The columns that were constant in training. Any other value is scaled to ±`z_score`."""

    columns: Ints
    values: Floats
    z_score: float

    def transform_rows(self, rows: Floats) -> Floats:
        differences = rows[:, self.columns] - self.values
        changed = np.abs(differences) > CONSTANT_TOLERANCE * np.abs(self.values)
        return np.asarray(self.z_score * np.sign(differences) * changed)


@dataclass(frozen=True, eq=False)
class Transform:
    """Expands finite rows, then multiplies them by `matrix`. Every step is optional.

    The expanded columns are the scaled features (for a category, its rarity), the indicators of
    the categories' levels, and the copies on an asinh scale or as normal scores.
    """

    center: Floats | None = None
    scale: Floats | None = None
    asinh_features: AsinhFeatures | None = None
    matrix: Floats | None = None
    categories: tuple[CategoryEncoding, ...] = ()
    constants: ConstantColumns | None = None
    normal_scores: NormalScores | None = None
    whitening_strength: Transient[float | None] = None
    """What `add_partial_whitening` used for `matrix`."""

    def apply(self, rows: Floats) -> Floats:
        """Map `rows` (n, features) to the kernel's space."""
        if (matrix := self.matrix) is None:
            return self.expand_rows(rows)
        points = np.empty((len(rows), matrix.shape[1]))

        def map_tile(tile: slice) -> None:
            np.matmul(self.expand_rows(rows[tile]), matrix, out=points[tile])

        run_tasks(map_tile, split_range(len(rows), TILE_ROWS))
        return points

    def expand_rows(self, rows: Floats) -> Floats:
        if self.center is None or self.scale is None:
            return rows
        with np.errstate(over="ignore"):
            scaled = rows - self.center
            scaled /= self.scale
        scaled.clip(-MAX_SCALED_VALUE, MAX_SCALED_VALUE, out=scaled)
        if self.constants is not None:
            scaled[:, self.constants.columns] = self.constants.transform_rows(rows)
        blocks = [scaled]
        for category in self.categories:
            codes = rows[:, category.column_index]
            scaled[:, category.column_index] = category.compute_rarities(codes)
            blocks.append(category.compute_indicators(codes))
        if copies := self.asinh_features or self.normal_scores:
            blocks.append(copies.transform_rows(scaled))
        return scaled if len(blocks) == 1 else np.concatenate(blocks, axis=1)

    def map_to_features(self, feature_count: int) -> Ints:
        """Return the index of the feature behind each expanded column."""
        blocks = [np.arange(feature_count)]
        blocks += [np.full(len(c.indicator_codes), c.column_index) for c in self.categories]
        if copies := self.asinh_features or self.normal_scores:
            blocks.append(copies.columns)
        return np.concatenate(blocks)

    @cached_property
    def metric(self) -> Floats | None:
        """M, such that the squared distance is ΔᵀMΔ on the expanded columns; None for I."""
        if self.matrix is None:
            return None
        metric = self.matrix @ self.matrix.T
        return np.asarray(metric + METRIC_RIDGE * np.eye(len(metric)))

    def attribute_distances(self, rows: Floats, references: Floats, missing: Bools) -> Floats:
        """Return each feature's term in the squared distance from each row to its reference.

        The cells in the mask `missing` take the values that minimize the distance.
        """
        feature_indices = self.map_to_features(rows.shape[1])
        differences = self.expand_rows(rows) - self.expand_rows(references)
        differences[missing[:, feature_indices]] = 0.0
        if (metric := self.metric) is None:
            terms = np.square(differences)
        else:
            for index in np.flatnonzero(missing.any(axis=1)):
                free = missing[index, feature_indices]
                gradient = metric[free] @ differences[index]
                differences[index, free] = -np.linalg.solve(metric[np.ix_(free, free)], gradient)
            terms = differences * (differences @ metric)
        order = np.argsort(feature_indices, kind="stable")
        starts = feature_indices[order].searchsorted(np.arange(rows.shape[1]))
        return np.add.reduceat(terms[:, order], starts, axis=1)


def fit_scaling(sample: WeightedRows, method: str) -> Transform:
    """Learn the encoding of the categories, and the scaling that `preprocess.scale` names."""
    categories = sample.shared_encodings or tuple(
        fit_category_encoding(index, sample.rows[:, index], sample.weights, sample.duplicate_counts)
        for index in sample.categorical
    )
    if method == "none":
        feature_count = sample.rows.shape[1]
        if not categories:
            return Transform()
        return Transform(np.zeros(feature_count), np.ones(feature_count), categories=categories)
    center, spread = compute_mean_and_std(sample.rows, sample.weights)
    if method == "robust":
        low, center, high = compute_quartiles(sample.rows, sample.weights)
        # A column that is mostly one value has no interquartile range, but still has a unit.
        spread = np.where((high > low) & (spread > 0), high - low, spread)
    spread, constants = np.maximum(spread, sample.min_scales), None
    if not spread.all():
        columns = np.flatnonzero(spread == 0)
        # √n is the z-score that a changed value would have had as one of the training rows.
        z_score = max(float(sample.duplicate_counts.sum()) ** 0.5, MIN_CONSTANT_Z_SCORE)
        constants = ConstantColumns(columns, center[columns], z_score)
        spread[columns] = 1.0
    return Transform(center, spread, categories=categories, constants=constants)


def fit_preprocessing(sample: WeightedRows, config: PreprocessConfig) -> Transform:
    """Learn the scaling and the principal components that `config` asks for."""
    scaling = fit_scaling(sample, config.scale)
    if isinstance(config.pca, int | float):
        return _add_pca(scaling, sample, config.pca)
    return scaling


def _add_pca(scaling: Transform, sample: WeightedRows, requested: int | float) -> Transform:
    feature_count = sample.rows.shape[1]
    column_count = len(scaling.map_to_features(feature_count))
    if requested > column_count or column_count > MAX_PCA_COLUMNS:
        raise InputError(
            f"preprocess.pca is {requested} and there are {column_count:,} features. It can be "
            f"no more than the features, and takes at most {MAX_PCA_COLUMNS:,} of them."
        )
    centering = replace(
        scaling,
        center=compute_mean_and_std(sample.rows, sample.weights)[0],
        scale=np.ones(feature_count) if scaling.scale is None else scaling.scale,
    )
    variances, axes = compute_principal_axes(centering.apply(sample.rows), sample.weights)
    if isinstance(requested, float):
        cumulative = np.cumsum(variances)
        component_count = int(np.searchsorted(cumulative, requested * cumulative[-1])) + 1
        requested = column_count if requested == 1 else component_count
    matrix = axes[:, :requested]
    if scaling.constants is not None and requested < column_count:
        # No component has a constant column, so each gets an axis of its own.
        matrix = np.hstack([matrix, np.eye(column_count)[:, scaling.constants.columns]])
    return replace(centering, matrix=np.ascontiguousarray(matrix))
