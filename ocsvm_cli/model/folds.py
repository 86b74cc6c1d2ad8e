"""Cross-validation: each training row's score under a fit that did not see it."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from ocsvm_cli.arrays import Bools, Floats, Ints
from ocsvm_cli.model.calibration import CalibrationDistribution
from ocsvm_cli.preprocessing.statistics import select_evenly_spaced
from ocsvm_cli.preprocessing.unique_rows import WeightedRows

FOLD_COUNT = 5
SMALL_SAMPLE_SIZE = 500
"""With fewer rows, four fifths are too unlike the whole, so the folds are doubled."""
MAX_CALIBRATION_ROWS = 10_000
"""More reference scores than this add little, so no more undated rows are held out."""

type RowScorer = Callable[[Floats], Floats]


def assign_folds(count: int, seed: int, *, dated: bool, folds: int) -> Ints:
    """Return each row's fold. Adjacent dated rows are alike, so they are held out in blocks."""
    if dated:
        return np.arange(count) * folds // count
    permutations = np.random.default_rng(seed).random((-(-count // folds), folds)).argsort(axis=1)
    return permutations.ravel()[:count]


def compute_held_out_scores(
    fit: Callable[[WeightedRows], RowScorer],
    sample: WeightedRows,
    seed: int,
    queries: Floats | None = None,
) -> Floats:
    """Return a score for each row of `sample`; NaN where none was needed or possible.

    `queries` are the same rows as the scorers take them; by default, `sample.rows`.
    """
    scores = np.full(len(sample), np.nan)
    queries = sample.rows if queries is None else queries
    fold_count = _count_folds(sample)
    folds = assign_folds(len(sample), seed, dated=sample.dated, folds=fold_count)
    remaining_count = len(sample) if sample.dated else MAX_CALIBRATION_ROWS
    for fold in range(fold_count):
        indices = np.flatnonzero(folds == fold)
        weights = _compute_training_weights(sample, folds == fold, fold_count)
        training = replace(sample, weights=weights).select_rows(weights > 0)
        if len(indices) and len(training):
            indices = indices[select_evenly_spaced(len(indices), remaining_count)]
            scores[indices] = fit(training)(queries[indices])
        if (remaining_count := remaining_count - len(indices)) <= 0:
            break
    return scores


def compute_first_fold_weights(sample: WeightedRows, seed: int) -> Floats:
    """Return each row's weight in the training rows of the first fold; 0 if it is held out."""
    fold_count = _count_folds(sample)
    held_out = assign_folds(len(sample), seed, dated=False, folds=fold_count) == 0
    return _compute_training_weights(sample, held_out, fold_count)


def _count_folds(sample: WeightedRows) -> int:
    return FOLD_COUNT if sample.dated or len(sample) >= SMALL_SAMPLE_SIZE else 2 * FOLD_COUNT


def _compute_training_weights(sample: WeightedRows, held_out: Bools, fold_count: int) -> Floats:
    """A new row that ties by chance meets its copies in training.

    So such a row loses only one copy when it is held out, and in every fold it has the fraction
    of its weight that the other rows have together.
    """
    counts = sample.independent_counts
    factors = np.where(counts > 1, 1 - 1 / fold_count, 1.0) * (1 - held_out / counts)
    return np.asarray(sample.weights * factors)


def create_reference(scores: Floats, sample: WeightedRows) -> CalibrationDistribution:
    """Return the distribution of the held-out `scores` of `sample`, without the NaNs."""
    scored = ~np.isnan(scores)
    return CalibrationDistribution.from_scores(
        scores[scored], sample.weights[scored], sample.independent_counts[scored]
    )
