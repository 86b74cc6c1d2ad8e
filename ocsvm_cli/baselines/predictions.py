"""A baseline's predictions, under the same features, folds, walk and level as the One-Class SVM."""

from functools import partial
from time import perf_counter
from typing import NamedTuple

from ocsvm_cli.baselines.detector import Baseline, BaselineDetector, PointBaseline, ReferenceSource
from ocsvm_cli.config.schema import Config
from ocsvm_cli.errors import FitError
from ocsvm_cli.features.computation import compute_feature_rows
from ocsvm_cli.model.scores import Predictions, apply_threshold
from ocsvm_cli.model.training_data import TrainingData
from ocsvm_cli.pipeline import ScoringOptions, create_feature_plan
from ocsvm_cli.pipeline.entities import map_entities, take_entity
from ocsvm_cli.pipeline.planning import FeaturePlan, build_training_data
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
) -> BaselineResult:
    """Fit `baseline` on `train`, and score `test` or, without it, `train`."""
    # A baseline has no boundary to flag by.
    threshold = config.threshold.model_copy(update={"rule": "calibrated"})
    plan = create_feature_plan(train, config.model_copy(update={"threshold": threshold}))
    predict = partial(_predict_series, baseline, plan)
    if plan.kind == "table":
        predict = partial(_predict_table, baseline, plan, reference_source)
    scored = train if test is None else test
    if train.entities is None or scored.entities is None or is_panel(train):
        predictions, fit_seconds = predict(train, test)
    else:
        groups = scored.group_rows()
        jobs = {}
        for name, rows in train.group_rows().items():
            if name in groups:
                entity_test = None if test is None else take_entity(test, groups[name])
                jobs[name] = partial(predict, take_entity(train, rows), entity_test)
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


def _predict_table(
    baseline: Baseline, plan: FeaturePlan, source: ReferenceSource, train: Table, test: Table | None
) -> tuple[Predictions, float]:
    """Return the predictions, and the seconds until the fit was finished."""
    start_time = perf_counter()
    specs = plan.feature_specs
    training = build_training_data(train, specs, compute_feature_rows(train, specs))
    detector = BaselineDetector(baseline, plan.config, training, source)
    fit_seconds = perf_counter() - start_time
    rows = training.rows if test is None else compute_feature_rows(test, specs)
    return apply_threshold(detector.score(rows), plan.config.threshold), fit_seconds


def _predict_series(
    baseline: Baseline, plan: FeaturePlan, train: Table, test: Table | None
) -> tuple[Predictions, float]:
    """As `_predict_table`, for one series or for a panel, whose series is the market."""
    start_time = perf_counter()
    config, specs = plan.config, plan.feature_specs
    threshold = config.threshold
    is_clean = config.model.trim == 0

    def fit_detector(training: TrainingData, last_date: str | None) -> BaselineDetector:
        return BaselineDetector(baseline, config, training, None if last_date else "folds")

    fit_points = partial(PointBaseline, baseline, config.seed) if plan.is_multiscale else None
    panel = Panel[BaselineDetector].from_table(train) if is_panel(train) else None
    series = panel.build_market_table(train) if panel else train
    options = ScoringOptions(threshold, reasons=False)
    learner = create_learner(fit_detector, fit_points, series, specs, options)
    result = fit_series(learner, series, config.walk_forward, threshold, is_clean=is_clean)
    fit_seconds = perf_counter() - start_time
    history = result.history
    if test is not None and test.dates is None and history.is_dated:
        scores = learner.score_rows(history.walk.scorer, compute_feature_rows(test, specs))
        return apply_threshold(scores, threshold), fit_seconds
    if test is not None:
        panel = panel.merge_table(test)[0] if panel else None
        series = panel.build_market_table(test, history.lookback) if panel else test
        result = score_series(learner, history, series, threshold)
    if not panel:
        return result.predictions, fit_seconds
    scored = train if test is None else test
    _, predictions = panel.predict_rows(
        fit_detector, scored, result.predictions, history.walk.schedule, threshold
    )
    return predictions, perf_counter() - start_time
