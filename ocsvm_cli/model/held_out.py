"""A view's scores of its own training rows, each as if the row had been held out."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from ocsvm_cli.arrays import Floats
from ocsvm_cli.model.fitted_svm import FittedSvm
from ocsvm_cli.model.folds import RowScorer, compute_held_out_scores
from ocsvm_cli.model.svm_view import SvmView
from ocsvm_cli.preprocessing.row_hash import hash_rows
from ocsvm_cli.preprocessing.transform import Transform
from ocsvm_cli.preprocessing.unique_rows import WeightedRows


def score_held_out(
    view: SvmView,
    refit: Callable[[WeightedRows], tuple[FittedSvm, ...]],
    sample: WeightedRows,
    fit_size: int,
    seed: int,
) -> Floats:
    """Return the score of each row of `sample`; NaN where none was needed or possible.

    `view` was fitted on a subsample of `fit_size` rows. Those are scored by `refit` of each fold.
    """
    fitted, fit_sample = sample.select_subsample(fit_size), sample.subsample_rows(fit_size)
    # Fewer rows would give other indicators and rarities, and so another scale. So folds share
    # the whole fit's encodings, and only a scored row's own count is left out.
    encodings = () if sample.dated or len(view.svms) > 1 else view.svms[0].transform.categories
    query_encodings = tuple(
        encoding.leave_one_out(
            fit_sample.rows[:, encoding.column_index], fit_sample.independent_counts
        )
        for encoding in encodings
    )

    def fit_fold(subset: WeightedRows) -> RowScorer:
        svms = refit(replace(subset, shared_encodings=encodings))
        if encodings:
            query_transform = replace(svms[0].transform, categories=query_encodings)
            svms = (replace(svms[0], query_transform=query_transform),)
        return lambda rows: view.score_rows(svms, rows, hash_rows(rows))[0]

    queries, scores = sample.restore_missing_values(), np.empty(len(sample))
    scores[fitted] = compute_held_out_scores(fit_fold, fit_sample, seed, queries[fitted])
    if not fitted.all():
        scores[~fitted] = view.compute_scores(queries[~fitted])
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
