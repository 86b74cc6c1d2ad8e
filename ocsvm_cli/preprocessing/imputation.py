"""Median imputation, for optional features and for code that needs finite rows."""

from dataclasses import dataclass

import numpy as np

from ocsvm_cli.arrays import Bools, Floats, Ints

MIN_OBSERVED_COUNT = 5
"""A column with fewer values, in under half of the rows, has no scale to estimate."""
MEDIAN_SAMPLE_SIZE = 128
"""The rows that estimate the medians of complete training data."""


@dataclass(frozen=True, eq=False)
class MedianImputer:
    """Replaces values that are not finite by the column's median, or a category by its mode."""

    medians: Floats
    """One for each feature."""
    optional_columns: Ints
    """The features whose missing values count as the median, and not as missing."""
    ignored_columns: Ints
    """The features that the training rows mostly lacked. They always count as the median."""

    @property
    def filled_columns(self) -> Ints:
        return np.union1d(self.optional_columns, self.ignored_columns)

    def fill_optional(self, rows: Floats) -> Floats:
        """Return `rows` with the optional and ignored columns filled, and the others as given."""
        if not len(self.optional_columns) and not len(self.ignored_columns):
            return rows
        filled, values = rows.copy(), rows[:, self.optional_columns]
        filled[:, self.optional_columns] = np.where(
            np.isfinite(values), values, self.medians[self.optional_columns]
        )
        filled[:, self.ignored_columns] = self.medians[self.ignored_columns]
        return filled

    def fill_missing(self, rows: Floats) -> Floats:
        """Return `rows` with every value finite."""
        rows = self.fill_optional(rows)
        finite = np.isfinite(rows)
        return rows if finite.all() else np.where(finite, rows, self.medians)

    def find_rows_with_values(self, rows: Floats) -> Bools:
        """Return a mask of the rows that have a value in a column that is not ignored."""
        observed = ~np.isnan(rows)
        observed[:, self.ignored_columns] = False
        return np.asarray(observed.any(axis=1))


def fit_imputer(
    rows: Floats,
    optional: tuple[int, ...] = (),
    categorical: tuple[int, ...] = (),
    *,
    assume_finite: bool = False,
) -> MedianImputer:
    """Estimate each column's median from its finite values."""
    subsample = np.sort(rows[:: 1 + len(rows) // MEDIAN_SAMPLE_SIZE], axis=0)
    medians = subsample[len(subsample) // 2].copy()
    incomplete = [] if assume_finite else np.flatnonzero(~np.isfinite(rows).all(axis=0)).tolist()
    ignored = []
    for column_index in sorted({*optional, *categorical, *incomplete}):
        values = rows[np.isfinite(rows[:, column_index]), column_index]
        if not len(values):
            medians[column_index] = 0.0
        elif column_index in categorical:
            levels, counts = np.unique(values, return_counts=True)
            medians[column_index] = levels[counts.argmax()]
        else:
            medians[column_index] = np.median(values)
        if 2 * len(values) < len(rows) and (
            column_index in optional or len(values) < MIN_OBSERVED_COUNT
        ):
            ignored.append(column_index)
    return MedianImputer(medians, np.array(optional, np.intp), np.array(ignored, np.intp))


def find_complete_rows(rows: Floats, optional: tuple[int, ...] = ()) -> Bools:
    """Return a mask of the rows whose values are all finite, except in `optional` columns."""
    finite = np.isfinite(rows)
    if optional:
        finite[:, optional] = True
    return np.ones(len(rows), bool) if finite.all() else np.asarray(finite.all(axis=1))
