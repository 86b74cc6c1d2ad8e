"""Fitting and scoring one time series with the One-Class SVM."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace

import numpy as np

from ocsvm_cli.arrays import Floats
from ocsvm_cli.config.features import Feature
from ocsvm_cli.config.model import FitConfig
from ocsvm_cli.config.schema import Config
from ocsvm_cli.config.threshold import ThresholdConfig
from ocsvm_cli.features.computation import create_feature_table
from ocsvm_cli.formatting import format_list
from ocsvm_cli.model.calibration import Calibration
from ocsvm_cli.model.fitting import fit_model
from ocsvm_cli.model.model import FittedModel
from ocsvm_cli.model.significance import MAX_LEVEL_FACTOR
from ocsvm_cli.model.training_data import TrainingData
from ocsvm_cli.pipeline import alerts, planning
from ocsvm_cli.pipeline.members import Pipeline, SeriesModel
from ocsvm_cli.pipeline.results import (
    LastFit,
    RecordedFit,
    ScoringOptions,
    ScoringResult,
    TrainingResult,
)
from ocsvm_cli.progress import Progress
from ocsvm_cli.tables.table import Table
from ocsvm_cli.timeseries.history import History, SeriesResult, fit_series, score_series
from ocsvm_cli.timeseries.learner import Detector, Learner, Scorer
from ocsvm_cli.timeseries.view_learner import ViewLearner
from ocsvm_cli.timeseries.views.subsequences import PointFitter, SubsequenceSvm

MAX_SHIFT_NOTES = 3
MIN_REASON_LEVEL = 0.05
"""A model keeps the reasons of rows up to this p-value, for a later, higher `threshold.rate`."""


@dataclass
class SvmFitter:
    """Fits the models of a walk, and records each fit."""

    settings: FitConfig
    converged: bool = True
    fits: list[RecordedFit] = field(default_factory=list)
    last: LastFit | None = None

    def __call__(self, training: TrainingData, trained_until: str | None) -> FittedModel:
        fit = fit_model(training, self.settings, calibrate=trained_until is None)
        self.converged &= fit.converged
        if trained_until is not None:
            self.fits += [RecordedFit(each, None, trained_until) for each in fit.list_records()]
            self.last = LastFit(training, fit)
        return fit.model

    def fit_points(self, points: Floats) -> SubsequenceSvm:
        """Fit a kernel view."""
        svm = SubsequenceSvm.fit(points, self.settings.solver.tol)
        self.converged &= svm.certificate.converged
        return svm


def fit_dated_table(
    table: Table, plan: planning.FeaturePlan, config: Config, progress: Progress
) -> TrainingResult:
    """Walk forward through `table`; a short one is scored out of fold."""
    fitter, threshold = SvmFitter(planning.extract_fit_settings(config)), config.threshold
    fit_points, is_clean = fitter.fit_points if plan.is_multiscale else None, config.model.trim == 0
    learner = create_learner(
        fitter, fit_points, table, plan.feature_specs, ScoringOptions(threshold)
    )
    result = fit_series(learner, table, config.walk_forward, threshold, progress, is_clean=is_clean)
    assert fitter.last is not None
    history, (training, fit) = _store_reference(result.history), fitter.last
    features = _create_features(table, plan.feature_specs, result)
    fingerprint = planning.compute_fingerprint(result.rows)
    member = SeriesModel(fitter.converged, fingerprint, features.levels, history)
    pipeline = planning.create_pipeline(table, plan, config, member)
    is_walked = history.walk.schedule.hides_first_window
    scored = alerts.start_alerts(_build_result(pipeline, table, features, result), config.alerts)
    features = features.add_notes(*_describe_shifts(scored))
    scored = replace(scored, features=features)
    return TrainingResult(
        scored.pipeline,
        features,
        {None: LastFit(training, replace(fit, model=member.model))},
        fitter.fits if is_walked else [RecordedFit(each.record) for each in fitter.fits],
        config.data,
        plan.kind_reason,
        scored,
        choices=_describe_selection(plan, training, history),
    )


def score_dated_table(
    pipeline: Pipeline,
    member: SeriesModel,
    table: Table,
    options: ScoringOptions,
    progress: Progress,
) -> ScoringResult:
    """Continue the walk of `member` through `table`, refitting on schedule."""
    fitter, specs = SvmFitter(pipeline.settings), pipeline.feature_specs
    learner = _continue_learner(fitter, pipeline, member, options)
    result = score_series(learner, member.history, table, options.threshold, progress, options.mode)
    history, predictions = result.history, result.predictions
    if history.walk.scorer is not member.history.walk.scorer:
        history = _store_reference(history)
    member = replace(member, converged=member.converged and fitter.converged, history=history)
    if options.reasons and predictions.flag.any() and not isinstance(learner, ViewLearner):
        member.model.add_reasons(predictions.scores, result.rows, predictions.flag)
    features = _create_features(table, specs, result)
    scored = _build_result(pipeline.replace_member(member), table, features, result)
    return alerts.continue_alerts(scored)


def accept_rows(pipeline: Pipeline, member: SeriesModel, row_count: int) -> SeriesModel:
    """Return `member` with its open anomaly or shift, and its last `row_count` rows, as normal."""
    fitter = SvmFitter(pipeline.settings)
    learner = _continue_learner(
        fitter, pipeline, member, ScoringOptions(pipeline.settings.threshold)
    )
    walk = member.history.walk.accept_state(learner, row_count)
    history = _store_reference(replace(member.history, walk=walk))
    return replace(member, converged=member.converged and fitter.converged, history=history)


def _continue_learner(
    fitter: SvmFitter, pipeline: Pipeline, member: SeriesModel, options: ScoringOptions
) -> Learner[FittedModel]:
    specs, history = pipeline.feature_specs, member.history
    levels = {f.column[0]: member.levels[str(f.name)] for f in specs if f.name in member.levels}
    columns = {name: values[:0] for name, values in history.lookback.columns.items()}
    table = Table("", columns, is_ordered=True, levels=levels, inferred_options=pipeline.data)
    fit_points = fitter.fit_points if history.walk.schedule.is_multiscale else None
    return create_learner(fitter, fit_points, table, specs, options)


def create_learner[M: Detector](
    fit_detector: Callable[[TrainingData, str | None], M],
    fit_points: PointFitter | None,
    table: Table,
    specs: tuple[Feature, ...],
    options: ScoringOptions,
) -> Learner[M]:
    """Return the settings of a walk through `table` whose models come from `fit_detector`.

    With `fit_points`, which fits the kernel views, the score is a sum over views.
    """
    template = planning.build_training_data(table, specs, np.empty((0, len(specs))))
    reason_level = _choose_reason_level(options.threshold) if options.reasons else 0.0
    settings = fit_detector, specs, template, options.threshold.rule, reason_level
    if fit_points is None:
        return Learner(*settings, ())
    names = set(table.context_columns)
    context = tuple(index for index, each in enumerate(specs) if each.column[0] in names)
    return ViewLearner(*settings, context, fit_points)


def _choose_reason_level(threshold: ThresholdConfig) -> float:
    level = threshold.fdr if isinstance(threshold.fdr, float) else threshold.rate
    return max(level * (MAX_LEVEL_FACTOR if threshold.adaptive else 1.0), MIN_REASON_LEVEL)


def _store_reference(history: History[FittedModel]) -> History[FittedModel]:
    """Store each scorer's reference in its model, which is where a model file has it."""

    def calibrate_model(scorer: Scorer[FittedModel]) -> Scorer[FittedModel]:
        calibration = Calibration(scorer.reference, np.empty(0, np.uint64), np.empty(0))
        return replace(scorer, model=replace(scorer.model, calibration=calibration))

    walk = history.walk
    earlier = walk.earlier and replace(walk.earlier, scorer=calibrate_model(walk.earlier.scorer))
    return replace(
        history, walk=replace(walk, scorer=calibrate_model(walk.scorer), earlier=earlier)
    )


def _create_features(
    table: Table, specs: tuple[Feature, ...], result: SeriesResult[FittedModel]
) -> Table:
    features = create_feature_table(table, specs, result.rows)
    return features.add_notes(*result.notes) if result.notes else features


def _build_result(
    pipeline: Pipeline, table: Table, features: Table, result: SeriesResult[FittedModel]
) -> ScoringResult:
    count, prices = result.new_row_count, result.previous_prices
    return ScoringResult(
        features,
        result.rows,
        result.predictions,
        pipeline,
        table,
        count,
        prices,
        walked=result.walked,
    )


def _describe_shifts(scored: ScoringResult) -> list[str]:
    """Return a note for each of the first shifts that the training rows have made normal."""
    shifts = [alert for _, alert in scored.finished_alerts if alert.status == "accepted"]
    return [
        f"A shift in the training rows from {'' if scored.pipeline.is_dated else 'row '}"
        f"{alert.start} on is learnt as normal{f': {alert.reason}' if alert.reason else ''}."
        for alert in shifts[:MAX_SHIFT_NOTES]
    ]


def _describe_selection(
    plan: planning.FeaturePlan, training: TrainingData, history: History[FittedModel]
) -> tuple[str, ...]:
    specs = plan.feature_specs
    if views := history.walk.scorer.views:
        return views.ensemble.describe_views(specs) if views.ensemble else ()
    if not any(feature.conditional and feature.kind == "value" for feature in specs):
        return ()
    used = [specs[index].name for index in np.flatnonzero(~np.isnan(training.rows).all(axis=0))]
    note = f"Each fit selects its features; the last one uses {format_list(used)}."
    bounded = [specs[index].name for index in history.walk.scorer.bounds.columns]
    if bounded := [name for name in bounded if name not in used]:
        note += (
            " Drifting or seasonal, so scored only when far outside their history: "
            f"{format_list(bounded)}."
        )
    return (note,)
