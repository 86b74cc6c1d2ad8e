"""One trial of a built-in baseline or of another library's detector."""

import warnings
from collections.abc import Callable
from time import perf_counter

import numpy as np
lazy from sklearn.preprocessing import StandardScaler

from ocsvm_cli.arrays import Floats
from ocsvm_cli.baselines.builtin import BASELINES
from ocsvm_cli.baselines.external import ExternalDetector
from ocsvm_cli.baselines.predictions import predict_tables_with_baseline
from ocsvm_cli.config.model import PreprocessConfig
from ocsvm_cli.config.schema import Config
from ocsvm_cli.errors import FitError, InputError
from ocsvm_cli.experiment.dataset import Dataset
from ocsvm_cli.experiment.trials.result import TrialResult
from ocsvm_cli.features.computation import compute_feature_rows
from ocsvm_cli.metrics.ranking import compute_metrics
from ocsvm_cli.model.calibration import CalibrationDistribution
from ocsvm_cli.model.scores import Predictions, Scores, apply_threshold
from ocsvm_cli.parallel.threads import limit_blas_threads
from ocsvm_cli.pipeline.planning import build_training_data, create_feature_plan
from ocsvm_cli.preprocessing.transform import fit_preprocessing
from ocsvm_cli.preprocessing.unique_rows import WeightedRows
from ocsvm_cli.tables.table import Table


def run_baseline_trial(
    detector: str | ExternalDetector, config: Config, dataset: Dataset, *, use_folds: bool
) -> TrialResult:
    """Fit `detector` on the features that the One-Class SVM gets, and compute its metrics.

    With `use_folds`, and for time series and entities, it is calibrated as in `ocsvm run`.
    Otherwise it is fitted once, and its own training scores set its threshold.
    """
    table = dataset.train
    has_period = config.data.start is not None or config.data.end is not None
    fits_once = not (use_folds or has_period) and table.dates is None and table.entities is None
    run_fits = _run_single_fit if fits_once else _run_calibrated_fits
    try:
        with warnings.catch_warnings(action="ignore"), limit_blas_threads():
            return run_fits(detector, config, dataset)
    except InputError, FitError, MemoryError:
        raise
    except Exception as error:  # another library's code may raise any type
        raise FitError(f"{type(error).__name__}: {' '.join(str(error).split())[:300]}") from error


def _run_calibrated_fits(
    detector: str | ExternalDetector, config: Config, dataset: Dataset
) -> TrialResult:
    start_time = perf_counter()
    table, predictions = predict_tables_with_baseline(detector, config, dataset.train, dataset.test)
    return _build_result(dataset, table, predictions, perf_counter() - start_time, None)


def _run_single_fit(
    detector: str | ExternalDetector, config: Config, dataset: Dataset
) -> TrialResult:
    fit_detector = BASELINES[detector] if isinstance(detector, str) else detector
    start_time = perf_counter()
    feature_specs = create_feature_plan(dataset.train, config).feature_specs
    rows = compute_feature_rows(dataset.train, feature_specs)
    training = build_training_data(dataset.train, feature_specs, rows)
    sample, imputer = training.prepare_sample(deduplicate=False)
    scale_rows = _fit_scaler(sample, config.preprocess)
    points = scale_rows(sample.rows)
    score_points = fit_detector(points, sample.weights, config.seed)
    training_scores = score_points(points, np.ones(len(points), bool))
    fit_seconds = perf_counter() - start_time

    scores = Scores.create_unscored(len(dataset.scored))
    if dataset.test is None:
        scores.score[sample.source_indices] = training_scores
    else:
        rows = compute_feature_rows(dataset.test, feature_specs)
    has_infinity = np.isinf(imputer.fill_optional(rows)).any(axis=1)
    is_pending = np.isnan(scores.score) & imputer.find_rows_with_values(rows) & ~has_infinity
    if is_pending.any():
        queries = scale_rows(imputer.fill(rows[is_pending]))
        scores.score[is_pending] = score_points(queries, np.zeros(len(queries), bool))
    if np.isnan(scores.score).all():
        raise FitError("The detector returned NaN for every row.")
    scores.score[has_infinity] = np.inf
    score_seconds = perf_counter() - start_time - fit_seconds

    has_score = ~np.isnan(training_scores)
    reference = CalibrationDistribution.from_scores(
        training_scores[has_score], sample.weights[has_score]
    )
    scores.p_value[:] = reference.compute_p_values(scores.score)
    scores.min_p_value[:] = reference.min_p_value
    threshold = config.threshold.model_copy(update={"rule": "calibrated"})
    predictions = apply_threshold(scores, threshold)
    return _build_result(dataset, dataset.scored, predictions, fit_seconds, score_seconds)


def _fit_scaler(sample: WeightedRows, config: PreprocessConfig) -> Callable[[Floats], Floats]:
    """Return the map to scaled features. Plain z-scores are scikit-learn's, to the last bit.

    On discrete columns the last bit decides ties between neighbors and the edges of bins, so
    other z-scores would give figures that a scikit-learn script does not reproduce.
    """
    if config.scale != "zscore" or config.pca is not None or sample.categorical:
        return fit_preprocessing(sample, config).apply
    weights = None if sample.weights.min() == sample.weights.max() else sample.weights
    transform: Callable[[Floats], Floats] = (
        StandardScaler().fit(sample.rows, sample_weight=weights).transform
    )
    return transform


def _build_result(
    dataset: Dataset,
    scored: Table,
    predictions: Predictions,
    fit_seconds: float,
    score_seconds: float | None,
) -> TrialResult:
    scores, flags = predictions.scores.score, predictions.flag
    return TrialResult(
        status="ok",
        n_train=len(dataset.train),
        n_test=len(flags),
        n_flagged=int(flags.sum()),
        metrics={} if scored.labels is None else compute_metrics(scored.labels, scores, flags),
        fit_seconds=fit_seconds,
        score_seconds=score_seconds,
    )
