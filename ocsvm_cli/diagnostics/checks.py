"""Warnings about conditions in which a One-Class SVM misleads, each under its summary.json key."""

from collections.abc import Iterable, Iterator, Mapping
from functools import partial

import numpy as np

from ocsvm_cli.arrays import Floats
from ocsvm_cli.config.threshold import ThresholdConfig
from ocsvm_cli.diagnostics.drift import detect_drift
from ocsvm_cli.features.prices import PRICE_GAMMA, has_price_moves
from ocsvm_cli.formatting import format_count, format_list
from ocsvm_cli.kernels import Kernel, compute_distances
from ocsvm_cli.model.model import FittedModel
from ocsvm_cli.pipeline import Pipeline, ScoringResult, TrainingResult
from ocsvm_cli.pipeline.results import LastFit
from ocsvm_cli.preprocessing.statistics import select_evenly_spaced
from ocsvm_cli.preprocessing.transform import fit_preprocessing
from ocsvm_cli.tables.counters import is_counter
lazy from ocsvm_cli.metrics.ranking import compute_metrics
lazy from ocsvm_cli.model.hyperparameters import Hyperparameters
lazy from ocsvm_cli.pipeline.entities import describe_entities
lazy from ocsvm_cli.tables.price_detection import is_random_walk

PROBE_COUNT, SAMPLE_SIZE = 200, 4000
"""The geometry is measured between this many rows and that many."""
MIN_GEOMETRY_ROWS, MIN_RANDOM_WALK_ROWS = 20, 50
MAX_MEAN_KERNEL_VALUE = 0.6
MIN_KERNEL_SUM = 0.05
MIN_DISTANCE_VARIATION = 0.1
MIN_AUC = 0.35
MAX_VON_NEUMANN_RATIO = 0.2
"""It is 2 for independent rows, and near 0 for a random walk."""
MIN_REVERSAL_FRACTION = 0.3
"""A random walk both rises and falls in at least this fraction of steps; a sorted column not."""

type Diagnostic = tuple[str, str]
"""A key and its message."""


def collect_training_warnings(training: TrainingResult) -> dict[str, str]:
    """Return the warnings about the fit of each entity, by key."""

    def check_member(name: str | None) -> Iterator[Diagnostic]:
        pipeline, fit = training.pipeline.select_entity(name), training.last_fits[name]
        rows = fit.training.rows[fit.training.find_usable_rows()]
        yield from _check_geometry(pipeline, fit, is_walked)
        yield from _check_columns(pipeline, rows)
        if not pipeline.is_time_series:
            yield from _detect_random_walks(pipeline, rows[:SAMPLE_SIZE])
        yield from _check_calibration_size(
            pipeline.member.model, pipeline.settings.threshold, is_test_data=is_walked
        )

    is_walked = training.walked
    return _merge_diagnostics({name: check_member(name) for name in training.last_fits})


def collect_model_warnings(pipeline: Pipeline, threshold: ThresholdConfig) -> dict[str, str]:
    """Return the warnings about scoring new rows with `pipeline` at `threshold`, by key."""
    check_model = partial(_check_calibration_size, threshold=threshold, is_test_data=True)
    return _merge_diagnostics({name: check_model(m.model) for name, m in pipeline.members.items()})


def collect_scoring_warnings(scoring: ScoringResult, *, is_test_data: bool) -> dict[str, str]:
    return dict([*_check_labels(scoring), *(detect_drift(scoring) if is_test_data else ())])


def _merge_diagnostics(by_entity: Mapping[str | None, Iterable[Diagnostic]]) -> dict[str, str]:
    """Return one message for each key, which names the entities that it applies to."""
    if None in by_entity:
        return dict(by_entity[None])
    messages: dict[str, dict[str, str]] = {}
    for name, diagnostics in by_entity.items():
        for key, message in diagnostics:
            messages.setdefault(key, {})[str(name)] = message
    return {key: " ".join(describe_entities(each)) for key, each in messages.items()}


def _check_geometry(pipeline: Pipeline, fit: LastFit, is_walked: bool) -> Iterator[Diagnostic]:
    settings = pipeline.settings
    is_price_kernel = (
        has_price_moves(pipeline.feature_specs) and settings.model.gamma == PRICE_GAMMA
    )
    svm, indices = fit.result.model.svms[-1], np.flatnonzero(fit.training.find_usable_rows())
    indices = indices[-svm.n_rows :] if is_walked else indices
    if not svm.kernel.radial or settings.model.regimes > 1 or len(indices) < MIN_GEOMETRY_ROWS:
        return
    subset = indices[select_evenly_spaced(len(indices), 4 * SAMPLE_SIZE)]
    sample = fit.training.select_rows(subset).prepare_sample()[0].subsample_rows(SAMPLE_SIZE)
    if len(sample) < MIN_GEOMETRY_ROWS:
        return
    points = fit_preprocessing(sample, settings.preprocess).apply(sample.rows)
    probes = select_evenly_spaced(len(points), PROBE_COUNT)
    others = np.arange(len(points)) != probes[:, None]
    distances = np.sqrt(compute_distances(Kernel("rbf"), points[probes], points)[others])
    if distances.std() < MIN_DISTANCE_VARIATION * distances.mean():
        yield (
            "concentrated_distances",
            "Distances are concentrated: they differ by only "
            f"{distances.std() / distances.mean():.0%} of their mean, so every row is about as "
            "far from every other. Fewer features may separate better: try data.columns or "
            "preprocess.pca.",
        )
    if Hyperparameters(settings).adaptive or is_price_kernel:
        return
    exponents = compute_distances(svm.kernel, points[probes], points) * svm.kernel.gamma
    values = np.exp(-exponents) * others
    if (mean := values[others].mean()) > MAX_MEAN_KERNEL_VALUE:
        yield (
            "kernel_too_wide",
            f"The kernel is too wide: its mean value between rows is {mean:.2f}, so the boundary "
            "is nearly a sphere, which misses gaps inside the data. Raise model.gamma.",
        )
    kernel_sum = np.median(values.sum(axis=1)) * max(len(indices) / len(points), 1)
    if kernel_sum < MIN_KERNEL_SUM:
        yield (
            "kernel_too_narrow",
            "The kernel is too narrow: all other rows together give a typical row "
            f"{kernel_sum:.1g} of its own term, so nearly every new row is outside the boundary. "
            "Lower model.gamma.",
        )


def _check_columns(pipeline: Pipeline, rows: Floats) -> Iterator[Diagnostic]:
    columns = {
        str(feature.name): rows[~np.isnan(rows[:, index]), index]
        for index, feature in enumerate(pipeline.feature_specs)
        if feature.kind == "value" and not feature.optional
    }
    if constant := [name for name, values in columns.items() if values.size and not np.ptp(values)]:
        effect = (
            "With preprocess.scale=none, how much a change counts depends on the column's unit."
            if pipeline.settings.preprocess.scale == "none"
            else "Any other value there counts as abnormal, whatever its size."
        )
        yield "constant_column", f"Constant in the training rows: {format_list(constant)}. {effect}"
    counters = [
        name
        for name, values in columns.items()
        if name not in pipeline.member.levels and is_counter(values, name)
    ]
    if counters and not pipeline.is_time_series:
        yield (
            "id_like_column",
            f"A row counter is used as a feature: {format_list(counters)}. "
            "Remove it from data.columns.",
        )


def _detect_random_walks(pipeline: Pipeline, rows: Floats) -> Iterator[Diagnostic]:
    if len(rows) < MIN_RANDOM_WALK_ROWS:
        return
    rows = pipeline.member.model.imputer.fill_missing(rows)
    steps = np.diff(rows, axis=0)
    reversal_fractions = np.minimum((steps > 0).mean(axis=0), (steps < 0).mean(axis=0))
    names = [
        pipeline.names[index]
        for index in np.flatnonzero(reversal_fractions > MIN_REVERSAL_FRACTION)
        if is_random_walk(rows[:, index], MAX_VON_NEUMANN_RATIO)
    ]
    if names:
        yield (
            "undated_series",
            f"Moves like a random walk in the file's order: {format_list(names)}. The rows are "
            "scored as a table, by their raw levels. For a time series, set data.kind=series.",
        )


def _check_calibration_size(
    model: FittedModel, threshold: ThresholdConfig, *, is_test_data: bool
) -> Iterator[Diagnostic]:
    """Warn if the reference is too small for a p-value to reach `threshold.rate`."""
    if threshold.rule != "calibrated" or model.calibration is None:
        return
    reference, training_scores = model.calibration.reference, model.calibration.held_out_scores
    min_p_value = reference.min_p_value
    required_count = int(np.ceil(1 / threshold.rate - 1 - 1e-9))
    if min_p_value > threshold.rate:
        yield (
            "too_few_rows",
            f"There are too few rows for a rate of {threshold.rate:g}: no p-value can be under "
            f"{min_p_value:.3g}. It takes {required_count:,} distinct training rows of equal "
            "weight. The scores still rank.",
        )
    elif not is_test_data and (
        reference.compute_p_values(training_scores).min(initial=2 * min_p_value) > threshold.rate
    ):
        yield (
            "too_few_rows",
            "There are too few rows for a training row to be flagged at a rate of "
            f"{threshold.rate:g}, which takes {2 * required_count + 1:,}. New rows can be.",
        )


def _check_labels(scoring: ScoringResult) -> Iterator[Diagnostic]:
    if (labels := scoring.source.labels) is None:
        return
    auc = compute_metrics(labels, scoring.predictions.scores.score, scoring.predictions.flag)["auc"]
    if auc is not None and auc < MIN_AUC:
        yield (
            "auc_under_half",
            f"The AUC is {auc:.2f}, far under 0.5: the labelled anomalies look more normal than "
            "the other rows. Check data.anomaly_label, and whether the kernel is too wide.",
        )
    if count := int(np.count_nonzero((labels == 1) & ~scoring.predictions.scored)):
        yield (
            "unscored_anomalies",
            f"The metrics count {format_count(count, 'row')} labelled as anomalous as missed, "
            "for lack of a score: no values, too few earlier rows, or no model for the entity.",
        )
