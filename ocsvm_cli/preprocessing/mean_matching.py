"""Completing training rows by predictive mean matching (Little, 1988) in chained equations.

Each missing value is copied from a row with a similar prediction for that column. Unlike a mean
or a median, this keeps each column's spread, its modes and its relations to the other columns.
"""

import math
from dataclasses import replace

import numpy as np

from ocsvm_cli.arrays import Bools, Floats, Ints
from ocsvm_cli.kernels import Kernel, compute_distances
from ocsvm_cli.preprocessing.statistics import compute_mean_and_std, select_evenly_spaced
from ocsvm_cli.preprocessing.transform import fit_scaling
from ocsvm_cli.preprocessing.unique_rows import WeightedRows

SWEEP_COUNT = 4
"""Passes over the incomplete columns."""
MAX_REGRESSION_COLUMNS = 500
"""With more columns the regressions cost more than the fit, and donors are drawn at random."""
MAX_CATEGORY_DONORS = 500
MIN_RIDGE = 1e-4
"""Added to the correlation matrix's diagonal, so that collinear columns leave it invertible."""
MAX_Z_SCORE = 5.0
"""Predictors are winsorized here, so that a gross outlier cannot decide a regression."""
TAIL_FRACTION = 0.01
"""The values in this fraction at either end of a column are not copied."""


def impute_by_mean_matching(sample: WeightedRows, seed: int) -> WeightedRows:
    """Return `sample` with a donor's value in each cell of `sample.missing`."""
    missing = sample.missing
    if missing is None:
        return sample
    rows, rng = sample.rows.copy(), np.random.default_rng(seed)
    incomplete = np.flatnonzero(missing.any(axis=0) & ~missing.all(axis=0)).tolist()
    donor_indices = {index: _find_donors(sample, index, ~missing[:, index]) for index in incomplete}
    for column_index, donors in donor_indices.items():
        recipients = missing[:, column_index]
        rows[recipients, column_index] = rng.choice(
            rows[donors, column_index], np.count_nonzero(recipients)
        )
    sample = replace(sample, rows=rows)
    if rows.shape[1] <= MAX_REGRESSION_COLUMNS:
        for _ in range(SWEEP_COUNT):
            _update_columns(sample, missing, donor_indices, rng)
    return sample


def _find_donors(sample: WeightedRows, column_index: int, observed: Bools) -> Ints:
    """Return the indices of the `observed` rows, without extreme values and unique levels.

    A copy of an anomalous value would make the row that it came from look normal.
    """
    indices = np.flatnonzero(observed)
    values = sample.rows[indices, column_index]
    if column_index in sample.categorical:
        _, level_indices, counts = np.unique(values, return_inverse=True, return_counts=True)
        ordinary = counts[level_indices] > 1
    else:
        ascending = np.sort(values)
        rank = min(math.ceil(TAIL_FRACTION * len(values)), len(values) - 1)
        ordinary = (values >= ascending[rank]) & (values <= ascending[-1 - rank])
    return indices[ordinary] if 2 * ordinary.sum() >= len(indices) else indices


def _update_columns(
    sample: WeightedRows, missing: Bools, donor_indices: dict[int, Ints], rng: np.random.Generator
) -> None:
    """Replace the imputed values of each column in turn, in `sample.rows` itself."""
    scaling = fit_scaling(sample, "zscore")
    predictors = np.clip(scaling.apply(sample.rows), -MAX_Z_SCORE, MAX_Z_SCORE)
    mean, std = compute_mean_and_std(predictors, np.ones(len(sample)))
    predictors = np.asfortranarray((predictors - mean) / np.where(std > 0, std, 1.0))
    row_count, predictor_count = predictors.shape
    ridge = MIN_RIDGE + (predictor_count / row_count) ** 2
    precision = np.linalg.inv(
        predictors.T @ predictors / row_count + ridge * np.eye(predictor_count)
    )
    feature_indices = scaling.map_to_features(sample.rows.shape[1])
    for column_index, candidates in donor_indices.items():
        targets = np.flatnonzero(feature_indices == column_index)
        # The regression of the targets on the other predictors, from the precision matrix.
        coefficients = np.linalg.solve(precision[np.ix_(targets, targets)], precision[targets])
        predictions = predictors[:, targets] - predictors @ coefficients.T
        recipients = np.flatnonzero(missing[:, column_index])
        donors = rng.permutation(candidates)
        donors = donors[_match_predictions(predictions[recipients], predictions[donors], rng)]
        sample.rows[recipients, column_index] = sample.rows[donors, column_index]
        predictors[np.ix_(recipients, targets)] = predictors[np.ix_(donors, targets)]


def _match_predictions(recipients: Floats, donors: Floats, rng: np.random.Generator) -> Ints:
    """Return for each recipient the index of a donor with a near prediction; ties at random."""
    if donors.shape[1] > 1:
        pool = select_evenly_spaced(len(donors), MAX_CATEGORY_DONORS)
        distances = compute_distances(Kernel("rbf"), recipients, donors[pool])
        return np.asarray(pool[(distances + 1e-9 * rng.random(distances.shape)).argmin(axis=1)])
    order = np.argsort(donors[:, 0], kind="stable")
    predictions = donors[order, 0]
    first = (predictions.searchsorted(recipients[:, 0], "left") - 1).clip(0)
    stop = (predictions.searchsorted(recipients[:, 0], "right") + 1).clip(max=len(order))
    return np.asarray(order[rng.integers(first, stop)])
