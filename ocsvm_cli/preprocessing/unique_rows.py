"""Training rows, deduplicated and sorted so that no fit depends on the order of the input."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ocsvm_cli.arrays import Bools, Floats, Ints
from ocsvm_cli.preprocessing.categories import CategoryEncoding
from ocsvm_cli.preprocessing.row_hash import RowHashes, hash_rows
from ocsvm_cli.preprocessing.statistics import compute_mean_and_std, select_evenly_spaced

FREQUENT_DUPLICATE_RATIO = 5
"""A row with this many times the mean number of copies is a point mass of the distribution."""
MIN_EXPECTED_DUPLICATE_FRACTION = 0.1
"""Copies are chance ties if independent columns would give at least this fraction of them."""
MIN_ROWS_PER_COMBINATION = 5
"""With this many rows for each combination of their levels, categories count as one column."""
MIN_REPEATED_TABLE_ROWS = 10
"""The counts of k distinct rows have a common divisor by chance with probability about 2⁻ᵏ."""


@dataclass(frozen=True, eq=False)
class WeightedRows:
    """Finite rows (n, features), with n entries in each other array."""

    rows: Floats
    weights: Floats
    """The total over each row's copies."""
    duplicate_counts: Ints
    independent_counts: Ints
    """How many independent draws the copies are: all of them for chance ties, else 1."""
    source_indices: Ints
    """The index in the input of each row's first copy."""
    row_hashes: RowHashes
    """Of the rows before imputation; zeros where no row needs to be recognized later."""
    missing: Bools | None = None
    """The cells of `rows` that were imputed, if any."""
    dated: bool = False
    categorical: tuple[int, ...] = ()
    shared_encodings: tuple[CategoryEncoding, ...] = ()
    """For a fold: the whole fit's encodings of the categories, to use in place of its own."""
    min_scales: Floats | float = 0.0

    def __len__(self) -> int:
        return len(self.rows)

    def select_rows(self, selection: Ints | Bools) -> WeightedRows:
        indices = np.flatnonzero(selection) if selection.dtype == bool else selection
        arrays: dict[str, Any] = {
            name: value.take(indices, axis=0)
            for name, value in vars(self).items()
            if isinstance(value, np.ndarray) and name != "min_scales"
        }
        return replace(self, **arrays)

    def reweight_rows(self, weights: Floats) -> WeightedRows:
        """Return the rows with `weights`, without those of weight 0."""
        return replace(self, weights=weights).select_rows(weights > 0)

    def restore_missing_values(self) -> Floats:
        """Return the rows with NaN in place of the imputed values."""
        return self.rows if self.missing is None else np.where(self.missing, np.nan, self.rows)

    def find_point_masses(self) -> Bools:
        """Return a mask of the rows with so many copies that every subsample must keep them."""
        counts = self.duplicate_counts
        return np.asarray(counts >= FREQUENT_DUPLICATE_RATIO * counts.mean())

    def select_subsample(self, size: int) -> Bools:
        """Return a mask of `size` evenly spaced rows and the point masses."""
        selected = self.find_point_masses()
        selected[select_evenly_spaced(len(self), size)] = True
        return selected

    def subsample_rows(self, size: int) -> WeightedRows:
        """Return the rows of `select_subsample`, reweighted to represent all rows."""
        if len(self) <= size:
            return self
        selected, sampled = self.select_subsample(size), ~self.find_point_masses()
        factor = self.weights[sampled].sum() / (self.weights[selected & sampled].sum() or 1.0)
        weights = np.where(sampled, self.weights * factor, self.weights)
        return replace(self, weights=weights).select_rows(selected)


def deduplicate_rows(sample: WeightedRows) -> WeightedRows:
    """Return each distinct row once, sorted by its distance from the mean.

    Every k-th row of that order is a stratified subsample, and the same one whatever the order of
    the input's rows and columns, or their units.
    """
    order = np.argsort(sample.row_hashes)
    hashes = sample.row_hashes[order]
    starts = np.flatnonzero(np.r_[True, hashes[1:] != hashes[:-1]])
    if len(starts) < len(sample):
        sample = replace(
            sample.select_rows(np.minimum.reduceat(order, starts)),
            weights=np.add.reduceat(sample.weights[order], starts),
            duplicate_counts=np.diff(starts, append=len(hashes)),
        )
        sample = replace(sample, independent_counts=_count_independent_copies(sample))
    mean, std = compute_mean_and_std(sample.rows, sample.weights)
    scaled = sample.rows - mean
    scaled /= np.where(std > 0, std, np.inf)
    # float32 makes equal distances tie, and a projection on a fixed direction breaks the ties.
    radii = np.einsum("ij,ij->i", scaled, scaled).astype(np.float32).view(np.uint32)
    projections = (scaled @ np.sqrt(np.arange(2, len(std) + 2))).astype(np.float32).view(np.uint32)
    return sample.select_rows(np.argsort(radii.astype(np.uint64) << np.uint64(32) | projections))


def _count_independent_copies(sample: WeightedRows) -> Ints:
    """Tell chance ties, as discrete columns have, from records that were repeated."""
    counts = sample.duplicate_counts
    independent = sample.find_point_masses()
    is_repeated_table = len(counts) >= MIN_REPEATED_TABLE_ROWS and np.gcd.reduce(counts) > 1
    if not is_repeated_table:
        candidates = np.flatnonzero(counts > 1)
        expected = np.full(len(candidates), float(counts.sum()))
        for column in _merge_categorical_columns(sample):
            value_indices = np.unique(column, return_inverse=True)[1]
            expected *= np.bincount(value_indices, counts)[value_indices[candidates]] / counts.sum()
            plausible = expected >= MIN_EXPECTED_DUPLICATE_FRACTION * counts[candidates]
            candidates, expected = candidates[plausible], expected[plausible]
            if not len(candidates):
                break
        independent[candidates] = True
    return np.where(independent, counts, 1)


def _merge_categorical_columns(sample: WeightedRows) -> list[Floats | RowHashes]:
    """Return the columns, with one for all categories if they have few combinations.

    Categories often determine each other, as a city does its country. As independent columns they
    would explain few of their ties.
    """
    columns = list(sample.rows.T)
    if len(sample.categorical) < 2:
        return columns
    combinations = hash_rows(sample.rows.take(sample.categorical, axis=1))
    if MIN_ROWS_PER_COMBINATION * len(np.unique(combinations)) > sample.duplicate_counts.sum():
        return columns
    numeric = [column for index, column in enumerate(columns) if index not in sample.categorical]
    return [*numeric, combinations]
