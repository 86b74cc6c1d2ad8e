"""The detectors to compare with. Each is one entry of `BASELINES`."""

from collections.abc import Callable

import numpy as np
lazy from sklearn.covariance import MinCovDet
lazy from sklearn.ensemble import IsolationForest
lazy from sklearn.neighbors import LocalOutlierFactor, NearestNeighbors

from ocsvm_cli.arrays import Bools, Floats
from ocsvm_cli.preprocessing.statistics import compute_mean_and_std, compute_principal_axes

KNN_NEIGHBOR_COUNT = 5
LOF_NEIGHBOR_COUNT = 20
NEIGHBOR_BASELINES = ("lof", "knn")
"""Only these use the mask of training rows."""

type PointScorer = Callable[[Floats, Bools], Floats]
"""Takes rows, and a mask of those that are training rows, so that none is its own neighbor."""
type BaselineFactory = Callable[[Floats, Floats, int], PointScorer]
"""Takes finite, scaled training rows, their weights and a seed."""


def _fit_mahalanobis(rows: Floats, weights: Floats, seed: int) -> PointScorer:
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
    return lambda queries, _: np.linalg.norm((queries - mean) / unit @ whitening, axis=1)


def _fit_robust_mahalanobis(rows: Floats, weights: Floats, seed: int) -> PointScorer:
    estimate = MinCovDet(random_state=seed).fit(rows)
    return lambda queries, _: np.sqrt(estimate.mahalanobis(queries))


def _fit_lof(rows: Floats, weights: Floats, seed: int) -> PointScorer:
    lof = LocalOutlierFactor(min(LOF_NEIGHBOR_COUNT, len(rows) - 1), novelty=True).fit(rows)

    def score_queries(queries: Floats, is_training_row: Bools) -> Floats:
        if queries is rows:
            return np.asarray(-lof.negative_outlier_factor_)
        scores: Floats = -lof.score_samples(queries)
        if is_training_row.any():
            self_indices = lof.kneighbors(queries[is_training_row], 1, return_distance=False)[:, 0]
            scores[is_training_row] = -lof.negative_outlier_factor_[self_indices]
        return scores

    return score_queries


def _fit_knn(rows: Floats, weights: Floats, seed: int) -> PointScorer:
    index = NearestNeighbors(n_neighbors=min(KNN_NEIGHBOR_COUNT + 1, len(rows))).fit(rows)

    def score_queries(queries: Floats, is_training_row: Bools) -> Floats:
        distances = index.kneighbors(queries)[0]
        return np.asarray(
            np.where(is_training_row, distances[:, -1], distances[:, :KNN_NEIGHBOR_COUNT][:, -1])
        )

    return score_queries


def _fit_isolation_forest(rows: Floats, weights: Floats, seed: int) -> PointScorer:
    forest = IsolationForest(random_state=seed).fit(rows)
    return lambda queries, _: -forest.score_samples(queries)


BASELINES: dict[str, BaselineFactory] = {
    "mahalanobis": _fit_mahalanobis,
    "robust_mahalanobis": _fit_robust_mahalanobis,
    "lof": _fit_lof,
    "knn": _fit_knn,
    "isolation_forest": _fit_isolation_forest,
}
