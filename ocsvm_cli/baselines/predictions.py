"""A baseline's predictions, under the same features, folds, walk and level as the One-Class SVM."""

from functools import partial
from time import perf_counter
from typing import NamedTuple

from ocsvm_cli.arrays import Floats
from ocsvm_cli.baselines.detector import Baseline, BaselineDetector, PointBaseline, ReferenceSource
from ocsvm_cli.config.schema import Config
from ocsvm_cli.errors import FitError
from ocsvm_cli.features.computation import compute_feature_rows
from ocsvm_cli.markets.panel import Panel
from ocsvm_cli.model.scores import Predictions, apply_threshold
from ocsvm_cli.model.training_data import TrainingData
from ocsvm_cli.pipeline import ScoringOptions
from ocsvm_cli.pipeline.dated import create_learner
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
from ocsvm_cli.timeseries.history import fit_series, score_series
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
    if is_panel(train):
        predictions, fit_seconds = _predict_panel(baseline, config, plan, train, test)
    elif train.entities is None or scored.entities is None:
        predictions, fit_seconds = predict((train, test), series_rows)
    else:
        training_groups, groups = group_entity_rows(train), group_entity_rows(scored)
        jobs = {
            name: (take_entity(train, training_groups[name]), test and take_entity(test, indices))
            for name, indices in groups.items()
            if name in training_groups
        }
        results, failures = map_entities(predict, jobs, skip_progress)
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
    tables: tuple[Table, Table | None],
    series_rows: Floats | None = None,
) -> tuple[Predictions, float]:
    """Return the predictions, and the seconds until the fit was finished."""
    (train, test), specs, threshold = tables, plan.feature_specs, config.threshold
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
    learner = create_learner(fit_detector, fit_points, train, specs, options)
    result = fit_series(
        learner, train, config.walk_forward, threshold, is_clean=is_clean, rows=series_rows
    )
    fit_seconds = perf_counter() - start_time
    if test is not None and test.dates is None and result.history.is_dated:
        scores = learner.score_rows(result.history.walk.scorer, compute_feature_rows(test, specs))
        return apply_threshold(scores, threshold), fit_seconds
    if test is not None:
        result = score_series(learner, result.history, test, threshold)
    return result.predictions, fit_seconds


def _predict_panel(
    baseline: Baseline, config: Config, plan: FeaturePlan, train: Table, test: Table | None
) -> tuple[Predictions, float]:
    start_time, panel = perf_counter(), Panel[BaselineDetector].from_table(train)
    market, days = panel.build_market_table(train, None)
    fit_detector, options = (
        partial(_fit_detector, baseline, config),
        ScoringOptions(config.threshold, False),
    )
    learner = create_learner(fit_detector, None, market, plan.feature_specs, options)
    result = fit_series(learner, market, config.walk_forward, config.threshold)
    if test is not None:
        panel = panel.merge_table(test)[0]
        market, days = panel.build_market_table(test, result.history.lookback)
        result = score_series(learner, result.history, market, config.threshold)
    indices, all_days = panel.locate_rows(train if test is None else test)
    scores = panel.score_cells(
        fit_detector, result.history.walk.schedule, (indices, all_days), "calibrated"
    )[1]
    predictions = apply_threshold(scores, config.threshold)
    predictions.assign_rows(indices < 0, result.predictions.select_rows(days))
    return predictions, perf_counter() - start_time


def _fit_detector(
    baseline: Baseline, config: Config, training: TrainingData, last_date: str | None
) -> BaselineDetector:
    return BaselineDetector(baseline, config, training, None if last_date else "folds")
