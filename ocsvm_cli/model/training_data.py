"""From a user's rows to the sample that detectors are fitted on."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from ocsvm_cli.arrays import Bools, Floats, Ints
from ocsvm_cli.errors import InputError
from ocsvm_cli.formatting import format_list
from ocsvm_cli.preprocessing.imputation import MedianImputer, find_complete_rows, fit_imputer
from ocsvm_cli.preprocessing.row_hash import hash_rows
from ocsvm_cli.preprocessing.unique_rows import WeightedRows, deduplicate_rows

MAX_MAGNITUDE = 1e300


@dataclass(frozen=True, eq=False)
class TrainingData:
    """Feature rows (n, features) as given: they may hold NaN, infinities and category codes."""

    rows: Floats
    weights: Floats | None = None
    dated: bool = False
    optional: tuple[int, ...] = ()
    """The indices of the columns in which a missing value counts as the median."""
    categorical: tuple[int, ...] = ()
    """The indices of the columns that hold category codes."""
    feature_names: tuple[str, ...] = ()
    """For messages. Without them, features are named by their indices."""
    min_scales: Floats | float = 0.0
    """Scaling divides no feature by less than this."""
    confirmed: Floats | None = None
    """1 for a confirmed anomaly, which is not trained on, 0 for a confirmed normal row, or NaN."""

    @cached_property
    def _has_finite_norm(self) -> bool:
        """One BLAS pass that rules out NaN, infinities and values over `MAX_MAGNITUDE`."""
        return bool(np.isfinite(np.vdot(self.rows, self.rows)))

    @property
    def has_confirmed_rows(self) -> bool:
        return self.confirmed is not None and not np.isnan(self.confirmed).all()

    def select_confirmed_rows(self, label: int) -> Floats:
        """Return the rows that are confirmed as `label`, and have a finite value."""
        rows = self.rows[self.confirmed == label]
        return np.asarray(rows[np.isfinite(rows).any(axis=1)])

    def select_rows(self, indices: Ints) -> TrainingData:
        weights = None if self.weights is None else self.weights[indices]
        confirmed = None if self.confirmed is None else self.confirmed[indices]
        return replace(self, rows=self.rows[indices], weights=weights, confirmed=confirmed)

    def find_usable_rows(self) -> Bools:
        """Return a mask of the rows to train on: with a value, a weight, and no infinity."""
        usable = np.ones(len(self.rows), bool)
        if not self._has_finite_norm and not find_complete_rows(self.rows, self.optional).all():
            infinite = np.delete(np.isinf(self.rows), self.optional, axis=1)
            usable = np.isfinite(self.rows).any(axis=1) & ~infinite.any(axis=1)
        if self.confirmed is not None:
            usable &= self.confirmed != 1
        return usable if self.weights is None else usable & (self.weights > 0)

    def prepare_sample(self, *, deduplicate: bool = True) -> tuple[WeightedRows, MedianImputer]:
        """Return the usable rows with medians for their missing values, and the imputer.

        A fit that draws no subsets needs no `deduplicate`, which also hashes the rows.
        """
        source_indices = np.flatnonzero(self.find_usable_rows())
        if not len(source_indices):
            raise InputError(
                f"None of the {len(self.rows):,} rows can be trained on: each has a weight of "
                "zero, an infinity, no values, too few earlier rows for its features, or is a "
                "confirmed anomaly."
                f"{self._describe_infinite_features()}"
            )
        row_count = len(source_indices)
        rows = self.rows if row_count == len(self.rows) else self.rows[source_indices]
        is_finite = self._has_finite_norm
        imputer = fit_imputer(rows, self.optional, self.categorical, assume_finite=is_finite)
        filled = rows = imputer.fill_optional(rows)
        missing = None
        if not is_finite:
            filled = imputer.fill_missing(rows)
            missing = np.isnan(rows) if np.isnan(rows).any() else None
            _check_magnitude(filled, source_indices)
            deduplicate |= missing is not None  # imputation draws donors in the sorted order
        weights = np.ones(row_count) if self.weights is None else self.weights[source_indices]
        counts = np.ones(row_count, np.intp)
        sample = WeightedRows(
            filled,
            weights if self.weights is None else weights / weights.max(),
            counts,
            counts,
            source_indices,
            hash_rows(rows) if deduplicate else np.zeros(row_count, np.uint64),
            missing,
            self.dated,
            self.categorical,
            min_scales=self.min_scales,
        )
        return deduplicate_rows(sample) if deduplicate and not self.dated else sample, imputer

    def _describe_infinite_features(self) -> str:
        indices = np.flatnonzero(np.isinf(self.rows).any(axis=0)).tolist()
        names = [self.feature_names[i] if self.feature_names else f"feature {i}" for i in indices]
        return f" The infinities are in {format_list(names)}." if names else ""


def _check_magnitude(rows: Floats, source_indices: Ints) -> None:
    if max(rows.max(), -rows.min()) > MAX_MAGNITUDE:
        row_index, column_index = np.unravel_index(np.abs(rows).argmax(), rows.shape)
        raise InputError(
            f"Row {source_indices[row_index]}, feature {column_index} (counted from 0): "
            f"{rows[row_index, column_index]:g} exceeds the maximum magnitude {MAX_MAGNITUDE:g}."
        )
