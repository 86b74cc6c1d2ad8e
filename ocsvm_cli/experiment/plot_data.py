"""Computing the arrays behind a run's figures."""

from collections import Counter
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ocsvm_cli.arrays import Bools, Floats, Ints
from ocsvm_cli.column_names import parse_price_name
from ocsvm_cli.config.model import PreprocessConfig
from ocsvm_cli.experiment.evaluation import Evaluation
from ocsvm_cli.features.kinds import find_price_column
from ocsvm_cli.features.resolution import list_required_columns
from ocsvm_cli.metrics.ranking import count_above_thresholds, select_ranked_rows
from ocsvm_cli.model.training_data import TrainingData
from ocsvm_cli.pipeline import ScoringResult
from ocsvm_cli.pipeline.planning import build_training_data
from ocsvm_cli.preprocessing.statistics import select_evenly_spaced
from ocsvm_cli.preprocessing.transform import fit_preprocessing
from ocsvm_cli.storage.plot_data import PlotData, Projection, ScoreGrid
lazy from ocsvm_cli.baselines.detector import BaselineDetector

MAX_POINTS, MAX_MARKED_POINTS, MAX_CURVE_POINTS = 2500, 600, 500
GRID_SIZE, GRID_PADDING = 110, 0.08
MAX_PCA_ROWS, MAX_PCA_COLUMNS = 5000, 2000
MAX_SIGNALS = 8


def build_plot_data(evaluation: Evaluation) -> dict[str, NDArray[Any]]:
    """Return the arrays of plots.npz, which `PlotData.read_arrays` reads."""
    table, curves = evaluation.scored.source, _compute_curves(evaluation)
    counts = _count_first_reasons(evaluation.scored)
    plots = PlotData(curves=curves, labels=table.labels, reason_counts=counts)
    if not table.is_series:
        return replace(plots, projection=_project_rows(evaluation)).build_arrays()
    price_name = find_price_column(table) if evaluation.scored.pipeline.kind == "prices" else None
    names = dict.fromkeys([*filter(None, [price_name]), *counts])
    numeric_names = [name for name in names if name not in table.levels][:MAX_SIGNALS]
    signals = {name: table.get_column(name) for name in numeric_names}
    flags = {name: _select_flags(evaluation.scored, name, name == price_name) for name in signals}
    return replace(plots, signals=signals, signal_flags=flags, price_name=price_name).build_arrays()


def _select_flags(scored: ScoringResult, name: str, is_price: bool) -> Bools:
    """Return the flags whose reason names the column or, for a price, any of its instrument."""
    specs, predictions = scored.pipeline.feature_specs, scored.predictions
    get_owner = (lambda column: parse_price_name(column)[0]) if is_price else str
    indices = [i for i, spec in enumerate(specs) if get_owner(name) in map(get_owner, spec.column)]
    if len(indices) == len(specs):
        return predictions.flag
    return predictions.flag & np.isin(predictions.scores.top_features, indices).any(axis=1)


def _count_first_reasons(scored: ScoringResult) -> dict[str, int]:
    """Return how many reasons name each input column first, highest count first."""
    specs, predictions = scored.pipeline.feature_specs, scored.predictions
    first_features = predictions.scores.top_features[predictions.flag, 0]
    counts = Counter(dict.fromkeys(list_required_columns(specs), 0))
    counts.update(specs[index].column[0] for index in first_features if index >= 0)
    return dict(counts.most_common())


def _subsample_indices(mask: Bools, max_count: int) -> Ints:
    indices = np.flatnonzero(mask)
    return indices[select_evenly_spaced(len(indices), max_count)]


def _project_rows(evaluation: Evaluation) -> Projection | None:
    """Return a sample of the rows in two dimensions; with two features, also a score grid."""
    scored, pipeline = evaluation.scored, evaluation.scored.pipeline
    model, names, predictions = pipeline.member.model, pipeline.names, scored.predictions
    if evaluation.trained is None:  # a model file has no training rows
        training = build_training_data(scored.source, pipeline.feature_specs, scored.rows)
    else:
        training = evaluation.trained.reported_fit.training
    is_anomaly = predictions.scored & (scored.source.labels == 1)
    samples = [_subsample_indices(m, MAX_MARKED_POINTS) for m in (predictions.flag, is_anomaly)]
    indices = np.unique(np.r_[_subsample_indices(predictions.scored, MAX_POINTS), *samples])
    indices = indices[~np.isinf(scored.rows[indices]).any(axis=1)]
    numeric = [index for index in range(len(names)) if index not in training.categorical]
    if not len(indices) or (len(names) <= 2 and not numeric):
        return None
    scores = {name: each.score[indices] for name, each in evaluation.detectors.items()}
    points, axis_labels, grid = model.imputer.fill_missing(scored.rows[indices]), names[:2], None
    support = np.vstack([svm.rows for svm in model.svms])
    support_count = len(support)
    support = support[select_evenly_spaced(support_count, MAX_MARKED_POINTS)]
    if len(names) <= 2 and len(numeric) == 1:
        points = np.c_[points[:, numeric], scores["ocsvm"]]
        axis_labels, scores = [names[numeric[0]], "score"], {}
    elif len(names) == 2:
        if not pipeline.entities:  # each entity has its own boundary
            grid = _compute_score_grid(evaluation, training, np.vstack([points, support]))
    elif len(names) <= MAX_PCA_COLUMNS:
        rows = training.select_rows(_subsample_indices(training.find_usable_rows(), MAX_PCA_ROWS))
        points = fit_preprocessing(rows.prepare_sample()[0], PreprocessConfig(pca=2)).apply(points)
        axis_labels = ["first principal component", "second principal component"]
    return Projection(
        indices, points[:, :2], scores, support[:, :2], support_count, axis_labels, grid
    )


def _compute_score_grid(
    evaluation: Evaluation, training: TrainingData, points: Floats
) -> ScoreGrid:
    low, high = points.min(axis=0), points.max(axis=0)
    padding = np.where(high > low, GRID_PADDING * (high - low), 1.0)
    # Grid lines at the rows' quantiles resolve the boundary of a tight cluster too.
    uniform = np.linspace(low - padding, high + padding, GRID_SIZE)
    quantiles = np.quantile(points, np.linspace(0, 1, GRID_SIZE // 2), axis=0)
    x, y = (np.unique(coordinates) for coordinates in np.vstack([uniform, quantiles]).T)
    nodes = np.stack(np.meshgrid(x, y), axis=-1).reshape(-1, 2)
    model, cutoff = evaluation.scored.pipeline.member.model, np.inf
    scores = {"ocsvm": model.score(nodes, "boundary").score}
    for name in [name for name in evaluation.config.baselines if name in evaluation.detectors][:1]:
        scores[name] = BaselineDetector(name, evaluation.config, training).score(nodes).score
    if evaluation.config.threshold.rule == "calibrated" and model.calibration is not None:
        significance_level = float(np.nanmedian(evaluation.scored.predictions.level))
        cutoff = model.calibration.reference.compute_cutoff(significance_level)
    return ScoreGrid(x, y, {name: s.reshape(len(y), len(x)) for name, s in scores.items()}, cutoff)


def _compute_curves(evaluation: Evaluation) -> dict[str, Ints]:
    labels, curves = evaluation.scored.source.labels, {}
    if labels is None:
        return {}
    for name, detections in evaluation.detectors.items():
        is_anomaly, scores = select_ranked_rows(labels, detections.score)
        if is_anomaly.all() or not is_anomaly.any():
            continue
        counts = np.c_[count_above_thresholds(is_anomaly, scores)]
        # Both corners of each step in recall, and evenly spaced thresholds for the flat parts.
        steps = np.searchsorted(counts[:, 0], np.linspace(0, counts[-1, 0], MAX_CURVE_POINTS))
        spaced = select_evenly_spaced(len(counts), MAX_CURVE_POINTS)
        indices = np.r_[steps, np.maximum(steps - 1, 0), spaced, len(counts) - 1]
        curves[name] = counts[np.unique(indices)]
    return curves
