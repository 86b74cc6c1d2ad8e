"""Cross-validation: each training row's score under a fit that did not see it."""

from collections.abc import Callable, Iterator
from dataclasses import replace

import numpy as np

from ocsvm_cli.arrays import Floats, Ints
from ocsvm_cli.model.calibration import CalibrationDistribution
from ocsvm_cli.model.fitted_svm import FittedSvm
from ocsvm_cli.preprocessing.statistics import select_evenly_spaced
from ocsvm_cli.preprocessing.transform import Transform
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


def iter_folds(
    sample: WeightedRows, seed: int, *, in_blocks: bool = False
) -> Iterator[tuple[Ints, Floats]]:
    """Yield the indices that each fold holds out, and every row's weight in that fold's fit."""
    fold_count = FOLD_COUNT if sample.dated or len(sample) >= SMALL_SAMPLE_SIZE else 2 * FOLD_COUNT
    folds = assign_folds(len(sample), seed, dated=in_blocks, folds=fold_count)
    # A new row that ties by chance meets its copies in training. So such a row loses only one copy
    # when it is held out, and always has the fraction of its weight that the others have together.
    counts = sample.independent_counts
    weights = sample.weights * np.where(counts > 1, 1 - 1 / fold_count, 1.0)
    for fold in range(fold_count):
        yield np.flatnonzero(folds == fold), weights * (1 - (folds == fold) / counts)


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
    remaining_count = len(sample) if sample.dated else MAX_CALIBRATION_ROWS
    for indices, weights in iter_folds(sample, seed, in_blocks=sample.dated):
        indices = indices[select_evenly_spaced(len(indices), remaining_count)]
        if len(indices) and weights.any():
            scores[indices] = fit(sample.reweight_rows(weights))(queries[indices])
        remaining_count -= len(indices)
    return scores


def reuse_multipliers(
    svm: FittedSvm, transform: Transform, sample: WeightedRows, subset: WeightedRows
) -> FittedSvm:
    """Return `svm`, fitted on `sample`, for the fold that learnt `transform` from `subset`.

    With its own term left out too, a held-out row is scored nearly as by a new fit: at a large ν,
    the multipliers around an outlying row are at their upper bounds in any fit.
    """
    # Adjacent dated rows are alike, so the terms of the whole block are left out.
    if sample.dated and (kept := np.isin(svm.source_indices, subset.source_indices)).any():
        svm = svm.select_support(np.flatnonzero(kept))
        return replace(svm, transform=transform, alpha=svm.alpha / svm.alpha.sum())
    independent_counts = np.zeros(sample.source_indices.max() + 1, np.intp)
    independent_counts[sample.source_indices] = sample.independent_counts
    # A score leaves out 1 / duplicate_counts of the row's own term: one of its independent copies.
    counts = independent_counts[svm.source_indices]
    return replace(svm, transform=transform, duplicate_counts=counts)


def create_reference(scores: Floats, sample: WeightedRows) -> CalibrationDistribution:
    """Return the distribution of the held-out `scores` of `sample`, without the NaNs."""
    scored = ~np.isnan(scores)
    return CalibrationDistribution.from_scores(
        scores[scored], sample.weights[scored], sample.independent_counts[scored]
    )
