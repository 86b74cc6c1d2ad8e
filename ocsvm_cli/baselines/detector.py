"""The adapter that gives any baseline the interface of the One-Class SVM's model."""

import warnings
from collections.abc import Callable
from functools import partial
from typing import Literal

import numpy as np
lazy from sklearn.preprocessing import StandardScaler

from ocsvm_cli.arrays import Bools, Floats, Ints
from ocsvm_cli.baselines.builtin import BASELINES, NEIGHBOR_BASELINES, BaselineFactory, PointScorer
from ocsvm_cli.config.model import FitConfig, PreprocessConfig
from ocsvm_cli.errors import FitError
from ocsvm_cli.model.calibration import CalibrationDistribution
from ocsvm_cli.model.folds import compute_held_out_scores, create_reference
from ocsvm_cli.model.model import INFINITY_SCORE
from ocsvm_cli.model.scores import Scores
from ocsvm_cli.model.training_data import TrainingData
from ocsvm_cli.parallel.threads import limit_blas_threads
from ocsvm_cli.preprocessing.row_hash import hash_rows
from ocsvm_cli.preprocessing.transform import fit_preprocessing
from ocsvm_cli.preprocessing.unique_rows import WeightedRows

type Baseline = str | BaselineFactory
type ReferenceSource = Literal["folds", "training"] | None
"""Where p-values come from: cross-validation, or as in a scikit-learn script one fit's scores."""
type RowFunction = Callable[[Floats], Floats]


class BaselineDetector:
    """A baseline fitted on the One-Class SVM's features, with medians for missing values."""

    def __init__(
        self,
        baseline: Baseline,
        config: FitConfig,
        training: TrainingData,
        reference_source: ReferenceSource = None,
    ) -> None:
        self._reference: CalibrationDistribution | None = None
        self._held_out_scores: dict[bytes, float] = {}
        self._single_fit: tuple[Floats, Ints, Floats] | None = None
        with limit_blas_threads():
            is_single_fit = reference_source == "training"
            sample, self._imputer = training.prepare_sample(deduplicate=not is_single_fit)
            fit = partial(_fit_rows, baseline, config)
            if is_single_fit:
                self._score_rows, scores = _fit_once(baseline, config, sample)
            else:
                self._score_rows = fit(sample)
            if reference_source == "folds":
                scores = compute_held_out_scores(fit, sample, config.seed)
        if reference_source:
            self._reference = create_reference(scores, sample)
        if is_single_fit:
            self._single_fit = training.rows, sample.source_indices, scores
        elif reference_source and sample.dated:  # a walk passes its training rows in other arrays
            keys = map(np.ndarray.tobytes, sample.rows)
            self._held_out_scores = dict(zip(keys, scores.tolist(), strict=True))

    def score(self, rows: Floats, rule: str = "calibrated") -> Scores:
        """Return the scores and p-values of `rows`; NaN for a row without values."""
        scores, filled = Scores.create_unscored(len(rows)), self._imputer.fill_missing(rows)
        is_scorable = self._imputer.find_rows_with_values(rows)
        if self._single_fit and rows is self._single_fit[0]:
            _, indices, training_scores = self._single_fit
            scores.score[indices] = training_scores
        elif self._held_out_scores:
            for index in np.flatnonzero(is_scorable):
                scores.score[index] = self._held_out_scores.get(filled[index].tobytes(), np.nan)
        if (is_pending := is_scorable & np.isnan(scores.score)).any():
            with limit_blas_threads():
                scores.score[is_pending] = self._score_rows(filled[is_pending])
        has_infinity = np.isinf(self._imputer.fill_optional(rows)).any(axis=1)
        scores.score[is_scorable & has_infinity] = INFINITY_SCORE
        if self._reference is not None:
            scores.p_value[:] = self._reference.compute_p_values(scores.score)
            scores.min_p_value[:] = self._reference.min_p_value
        return scores

    def add_reasons(self, scores: Scores, rows: Floats, requested: Bools) -> None:
        """A baseline gives no reasons."""


class PointBaseline:
    """A baseline in place of the One-Class SVM of a series' kernel view."""

    def __init__(self, baseline: Baseline, seed: int, points: Floats) -> None:
        self._baseline, self._seed, self._points = baseline, seed, points
        self._score_points = _fit_points(baseline, points, np.ones(len(points)), seed)

    def score_points(self, points: Floats, is_excluded: Bools | None = None) -> Floats:
        """A forest is not refitted: each tree has seen only a sample, and fits are slow."""
        score_points, is_refitted = self._score_points, self._baseline != "isolation_forest"
        if is_refitted and is_excluded is not None and len(kept := self._points[~is_excluded]) > 1:
            score_points = _fit_points(self._baseline, kept, np.ones(len(kept)), self._seed)
        return score_points(points, np.zeros(len(points), bool))


def _fit_rows(baseline: Baseline, config: FitConfig, sample: WeightedRows) -> RowFunction:
    """Return a scorer of finite rows, under which no training row is its own neighbor."""
    transform = fit_preprocessing(sample, config.preprocess)
    points = np.repeat(transform.apply(sample.rows), sample.duplicate_counts, axis=0)
    weights = np.repeat(sample.weights / sample.duplicate_counts, sample.duplicate_counts)
    score_points = _fit_points(baseline, points, weights, config.seed)

    def score_rows(rows: Floats) -> Floats:
        is_training_row = np.zeros(len(rows), bool)
        if baseline in NEIGHBOR_BASELINES:  # hashing would be the main cost of the others
            is_training_row = np.isin(hash_rows(rows), hash_rows(sample.rows))
        return score_points(transform.apply(rows), is_training_row)

    return score_rows


def _fit_once(
    baseline: Baseline, config: FitConfig, sample: WeightedRows
) -> tuple[RowFunction, Floats]:
    """Return a scorer of new rows, and the scores that the baseline gives its training rows."""
    scale_rows = _fit_scaler(sample, config.preprocess)
    points = scale_rows(sample.rows)
    score_points = _fit_points(baseline, points, sample.weights, config.seed)
    if np.isnan(scores := score_points(points, np.ones(len(points), bool))).all():
        raise FitError("The detector returned NaN for every row.")
    return lambda rows: score_points(scale_rows(rows), np.zeros(len(rows), bool)), scores


def _fit_points(baseline: Baseline, points: Floats, weights: Floats, seed: int) -> PointScorer:
    if not isinstance(baseline, str):
        return baseline(points, weights, seed)
    try:
        # scikit-learn warns of duplicates and low rank, which the user cannot act on here.
        with warnings.catch_warnings(action="ignore"):
            return BASELINES[baseline](points, weights, seed)
    except ValueError as error:
        message = f"The baseline {baseline} failed: {error} Remove it from baselines."
        raise FitError(message) from error


def _fit_scaler(sample: WeightedRows, config: PreprocessConfig) -> RowFunction:
    """Return the map to scaled features. Plain z-scores are scikit-learn's, to the last bit.

    On discrete columns the last bit decides ties between neighbors and the edges of bins, so
    other z-scores would give figures that a scikit-learn script does not reproduce.
    """
    if config.scale != "zscore" or config.pca is not None or sample.categorical:
        return fit_preprocessing(sample, config).apply
    weights = None if sample.weights.min() == sample.weights.max() else sample.weights
    transform: RowFunction = StandardScaler().fit(sample.rows, sample_weight=weights).transform
    return transform
