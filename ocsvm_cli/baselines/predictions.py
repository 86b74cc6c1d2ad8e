"""A baseline's predictions, under the same features, folds, walk and level as the One-Class SVM."""

from functools import partial
from time import perf_counter
from typing import NamedTuple

from ocsvm_cli.arrays import Floats
from ocsvm_cli.baselines.detector import Baseline, BaselineDetector, PointBaseline, ReferenceSource
from ocsvm_cli.config.schema import Config
from ocsvm_cli.errors import FitError
from ocsvm_cli.features.computation import compute_feature_rows
from ocsvm_cli.model.scores import Predictions, apply_threshold
from ocsvm_cli.model.training_data import TrainingData
from ocsvm_cli.pipeline import ScoringOptions
from ocsvm_cli.pipeline.entities import map_entities, take_entity
from ocsvm_cli.pipeline.planning import (
    FeaturePlan,
    build_training_data,
    create_feature_plan,
    group_entity_rows,
)
from ocsvm_cli.progress import skip_progress
from ocsvm_cli.tables.panels import is_panel
from ocsvm_cli.tables.table import Table
lazy from ocsvm_cli.markets.panel import Panel
lazy from ocsvm_cli.pipeline.learning import create_learner
lazy from ocsvm_cli.timeseries.history import fit_series, score_series
lazy from ocsvm_cli.timeseries.periods import find_reported_rows


class BaselineResult(NamedTuple):
    """The reported rows and their predictions."""

    table: Table
    predictions: Predictions
    fit_seconds: float


def predict_with_baseline(
    baseline: Baseline,
    config: Config,
    train: Table,
    test: Table | None,
    reference_source: ReferenceSource = "folds",
    series_rows: Floats | None = None,
) -> BaselineResult:
    """Fit `baseline` on `train`, and score `test` or, without it, `train`.

    `series_rows` is the feature matrix of a `train` that is one series, to save a second copy.
    """
    # A baseline has no boundary to flag by.
    threshold = config.threshold.model_copy(update={"rule": "calibrated"})
    config = config.model_copy(update={"threshold": threshold})
    plan = create_feature_plan(train, config)
    predict = partial(_predict_one, baseline, config, plan, reference_source)
    scored = train if test is None else test
    if train.entities is None or scored.entities is None or is_panel(train):
        predictions, fit_seconds = predict(train, test, series_rows)
    else:
        training_groups, groups = group_entity_rows(train), group_entity_rows(scored)
        jobs = {
            name: partial(
                predict,
                take_entity(train, training_groups[name]),
                test and take_entity(test, indices),
            )
            for name, indices in groups.items()
            if name in training_groups
        }
        results, failures = map_entities(jobs, skip_progress)
        if failures and not results:
            raise FitError(next(iter(failures.values())))
        predictions, fit_seconds = Predictions.create_unscored(len(scored)), 0.0
        for name, (part, seconds) in results.items():
            predictions.assign_rows(groups[name], part)
            fit_seconds += seconds
    if threshold.fdr is not None:
        predictions = apply_threshold(predictions.scores, threshold)
    if config.data.start is not None or config.data.end is not None:
        indices = find_reported_rows(scored, config.data)
        scored, predictions = scored.select_rows(indices), predictions.select_rows(indices)
    return BaselineResult(scored, predictions, fit_seconds)


def _predict_one(
    baseline: Baseline,
    config: Config,
    plan: FeaturePlan,
    reference_source: ReferenceSource,
    train: Table,
    test: Table | None,
    series_rows: Floats | None = None,
) -> tuple[Predictions, float]:
    """Return the predictions, and the seconds until the fit was finished."""
    specs, threshold = plan.feature_specs, config.threshold
    start_time = perf_counter()
    if plan.kind == "table":
        training = build_training_data(train, specs, compute_feature_rows(train, specs))
        detector = BaselineDetector(baseline, config, training, reference_source)
        fit_seconds = perf_counter() - start_time
        rows = training.rows if test is None else compute_feature_rows(test, specs)
        return apply_threshold(detector.score(rows), threshold), fit_seconds

    fit_detector = partial(_fit_detector, baseline, config)
    fit_points = partial(PointBaseline, baseline, config.seed) if plan.is_multiscale else None
    options, is_clean = ScoringOptions(threshold, reasons=False), config.model.trim == 0
    panel = Panel[BaselineDetector].from_table(train) if is_panel(train) else None
    series = panel.build_market_table(train) if panel else train
    learner = create_learner(fit_detector, fit_points, series, specs, options)
    result = fit_series(
        learner, series, config.walk_forward, threshold, is_clean=is_clean, rows=series_rows
    )
    history, fit_seconds = result.history, perf_counter() - start_time
    if test is not None and test.dates is None and history.is_dated:
        scores = learner.score_rows(history.walk.scorer, compute_feature_rows(test, specs))
        return apply_threshold(scores, threshold), fit_seconds
    if test is not None:
        panel = panel.merge_table(test)[0] if panel else None
        series = panel.build_market_table(test, history.lookback) if panel else test
        result = score_series(learner, history, series, threshold)
    if not panel:
        return result.predictions, fit_seconds
    scored, schedule = train if test is None else test, history.walk.schedule
    predictions = panel.predict_rows(fit_detector, scored, result.predictions, schedule, threshold)[
        1
    ]
    return predictions, perf_counter() - start_time


def _fit_detector(
    baseline: Baseline, config: Config, training: TrainingData, last_date: str | None
) -> BaselineDetector:
    return BaselineDetector(baseline, config, training, None if last_date else "folds")
