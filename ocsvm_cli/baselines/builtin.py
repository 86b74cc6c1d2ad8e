"""The detectors to compare with. Each is one entry of `BASELINES`."""

import warnings
from collections.abc import Callable
from functools import partial

import numpy as np
lazy from sklearn.covariance import MinCovDet
lazy from sklearn.ensemble import IsolationForest
lazy from sklearn.neighbors import LocalOutlierFactor, NearestNeighbors

from ocsvm_cli.arrays import Bools, Floats
from ocsvm_cli.config.model import FitConfig
from ocsvm_cli.errors import FitError
from ocsvm_cli.model.calibration import CalibrationDistribution
from ocsvm_cli.model.folds import Scorer, compute_held_out_scores, create_reference
from ocsvm_cli.model.model import INFINITY_SCORE
from ocsvm_cli.model.scores import Scores
from ocsvm_cli.model.training_data import TrainingData
from ocsvm_cli.parallel.threads import limit_blas_threads
from ocsvm_cli.preprocessing.imputation import find_complete_rows
from ocsvm_cli.preprocessing.row_hash import hash_rows
from ocsvm_cli.preprocessing.statistics import compute_mean_and_std, compute_principal_axes
from ocsvm_cli.preprocessing.transform import fit_preprocessing
from ocsvm_cli.preprocessing.unique_rows import WeightedRows

KNN_NEIGHBOR_COUNT = 5
LOF_NEIGHBOR_COUNT = 20

type SeenScorer = Callable[[Floats, Bools], Floats]
"""Takes rows, and a mask of those that are training rows, so that none is its own neighbor."""
type BaselineFactory = Callable[[Floats, Floats, int], SeenScorer]
"""Takes finite, scaled training rows, their weights and a seed."""


def score_with_baseline(
    baseline: str | BaselineFactory,
    training: TrainingData,
    config: FitConfig,
    rows: Floats,
    *,
    calibrate: bool = True,
) -> tuple[Scores, CalibrationDistribution | None]:
    """Fit `baseline` on `training`, and return the scores of `rows` and the reference.

    It scores the rows that the One-Class SVM scores, with medians for their missing values.
    """
    fit = partial(fit_baseline, baseline, config=config)
    scores, reference = Scores.create_unscored(len(rows)), None
    with limit_blas_threads():
        sample, imputer = training.prepare_sample()
        filled = imputer.fill_optional(rows)
        scorable = (
            find_complete_rows(filled)
            if training.requires_complete_rows
            else imputer.find_rows_with_values(rows)
        )
        if calibrate:
            held_out_scores = compute_held_out_scores(fit, sample, config.seed)
            reference = create_reference(held_out_scores, sample)
        if calibrate and sample.dated and rows is training.rows:
            scores.score[sample.source_indices] = held_out_scores
        elif scorable.any():
            scores.score[scorable] = fit(sample)(imputer.fill(filled[scorable]))
    scores.score[scorable & np.isinf(filled).any(axis=1)] = INFINITY_SCORE
    if reference is not None:
        scores.p_value[:] = reference.compute_p_values(scores.score)
        scores.min_p_value[:] = reference.min_p_value
    return scores, reference


def fit_baseline(
    baseline: str | BaselineFactory, sample: WeightedRows, config: FitConfig
) -> Scorer:
    """Fit on the scaled features that the One-Class SVM gets. The scorer takes finite rows."""
    transform = fit_preprocessing(sample, config.preprocess)
    points = np.repeat(transform.apply(sample.rows), sample.duplicate_counts, axis=0)
    weights = np.repeat(sample.weights / sample.duplicate_counts, sample.duplicate_counts)
    factory = BASELINES[baseline] if isinstance(baseline, str) else baseline
    try:
        # scikit-learn warns of duplicates and low rank, which the user cannot act on here.
        with warnings.catch_warnings(action="ignore"):
            score_points = factory(points, weights, config.seed)
    except ValueError as error:
        if not isinstance(baseline, str):
            raise
        raise FitError(
            f"The baseline {baseline} failed: {error} Take it out of baselines."
        ) from error

    def score_rows(rows: Floats) -> Floats:
        if factory in (_fit_mahalanobis, _fit_robust_mahalanobis, _fit_isolation_forest):
            seen = np.zeros(len(rows), bool)  # these do not ask, and hashing is their main cost
        else:
            seen = np.isin(hash_rows(rows), hash_rows(sample.rows))
        return score_points(transform.apply(rows), seen)

    return score_rows


def _fit_mahalanobis(rows: Floats, weights: Floats, seed: int) -> SeenScorer:
    # It is written out because every run has it, and scikit-learn takes a second to import.
    mean, std = compute_mean_and_std(rows, weights)
    unit = np.where(std > 0, std, 1.0)
    scaled = (rows - mean) / unit
    if len(mean) > len(rows):
        _, singular, axes = np.linalg.svd(scaled * np.sqrt(weights / weights.sum())[:, None], False)
        variances, axes = singular**2, axes.T
    else:
        variances, axes = compute_principal_axes(scaled, weights)
    nonzero = variances > 1e-12 * variances[0]
    whitening = axes[:, nonzero] / np.sqrt(variances[nonzero])
    return lambda queries, seen: np.linalg.norm((queries - mean) / unit @ whitening, axis=1)


def _fit_robust_mahalanobis(rows: Floats, weights: Floats, seed: int) -> SeenScorer:
    estimate = MinCovDet(random_state=seed).fit(rows)
    return lambda queries, seen: np.sqrt(estimate.mahalanobis(queries))


def _fit_lof(rows: Floats, weights: Floats, seed: int) -> SeenScorer:
    lof = LocalOutlierFactor(min(LOF_NEIGHBOR_COUNT, len(rows) - 1), novelty=True).fit(rows)

    def score_queries(queries: Floats, seen: Bools) -> Floats:
        if queries is rows:
            return np.asarray(-lof.negative_outlier_factor_)
        scores: Floats = -lof.score_samples(queries)
        if seen.any():
            self_indices = lof.kneighbors(queries[seen], 1, return_distance=False)[:, 0]
            scores[seen] = -lof.negative_outlier_factor_[self_indices]
        return scores

    return score_queries


def _fit_knn(rows: Floats, weights: Floats, seed: int) -> SeenScorer:
    index = NearestNeighbors(n_neighbors=min(KNN_NEIGHBOR_COUNT + 1, len(rows))).fit(rows)

    def score_queries(queries: Floats, seen: Bools) -> Floats:
        distances = index.kneighbors(queries)[0]
        return np.asarray(
            np.where(seen, distances[:, -1], distances[:, :KNN_NEIGHBOR_COUNT][:, -1])
        )

    return score_queries


def _fit_isolation_forest(rows: Floats, weights: Floats, seed: int) -> SeenScorer:
    forest = IsolationForest(random_state=seed).fit(rows)
    return lambda queries, seen: -forest.score_samples(queries)


BASELINES: dict[str, BaselineFactory] = {
    "mahalanobis": _fit_mahalanobis,
    "robust_mahalanobis": _fit_robust_mahalanobis,
    "lof": _fit_lof,
    "knn": _fit_knn,
    "isolation_forest": _fit_isolation_forest,
}
