"""Fitting and scoring tables: the dispatch on entities and on the kind of data."""

from dataclasses import replace
from functools import partial

from ocsvm_cli.config.schema import Config
from ocsvm_cli.errors import InputError
from ocsvm_cli.pipeline import dated, entities, panels, tabular
from ocsvm_cli.pipeline.alerts import record_blank_rows
from ocsvm_cli.pipeline.members import Pipeline, SeriesModel
from ocsvm_cli.pipeline.planning import FeaturePlan, apply_price_defaults, create_feature_plan
from ocsvm_cli.pipeline.results import ScoringOptions, ScoringResult, TrainingResult
from ocsvm_cli.progress import Progress, skip_progress
from ocsvm_cli.tables.panels import is_panel
from ocsvm_cli.tables.table import Table
from ocsvm_cli.timeseries.update.lookback import MergeMode

__all__ = [
    "MergeMode",
    "Pipeline",
    "ScoringOptions",
    "ScoringResult",
    "TrainingResult",
    "create_feature_plan",
]


def fit_pipeline(
    table: Table, config: Config, progress: Progress = skip_progress, *, calibrate: bool = True
) -> TrainingResult:
    """Fit a model, or one for each entity. Without `calibrate`, a table gets no p-values."""
    plan = create_feature_plan(table, config)
    config = apply_price_defaults(config, plan)
    fit_one = partial(_fit_one, plan=plan, config=config, calibrate=calibrate)
    try:
        if is_panel(table):
            training = panels.fit_panel(table, plan, config, progress)
        elif table.entities is None:
            training = fit_one(table, progress=progress)
        else:
            training = entities.fit_entities(fit_one, table, progress)
    except InputError as error:
        raise InputError(f"{table.source}: {error}") from None
    if training.scored is not None and table.last_blank_date is not None:
        pipeline = record_blank_rows(training.pipeline, table.last_blank_date)
        scored = replace(training.scored, pipeline=pipeline)
        training = replace(training, pipeline=pipeline, scored=scored)
    features = training.features.add_notes(*plan.notes)
    return replace(training, features=features, choices=(*plan.choices, *training.choices))


def score_table(
    pipeline: Pipeline, table: Table, options: ScoringOptions, progress: Progress = skip_progress
) -> ScoringResult:
    """Score every row of `table`. The result's `pipeline` is the state after those rows."""
    pipeline = record_blank_rows(pipeline, table.last_blank_date)
    if pipeline.panel:
        return panels.score_panel(pipeline, pipeline.panel, table, options, progress)
    if pipeline.entities:
        return entities.score_entities(_score_one, pipeline, table, options, progress)
    if table.entities is not None and pipeline.is_time_series:
        entities.check_single_entity(table)
    return _score_one(pipeline, table, options, progress)


def score_reported_rows(
    training: TrainingResult,
    train: Table,
    test: Table | None,
    progress: Progress = skip_progress,
    *,
    reasons: bool = True,
) -> ScoringResult:
    """Return the results in the reporting period: of `test`, or without it of `train`."""
    options = ScoringOptions(training.pipeline.settings.threshold, reasons)
    if test is not None or (scored := training.scored) is None:
        scored = score_table(training.pipeline, train if test is None else test, options, progress)
    elif options.threshold.fdr is not None and not training.walked:
        raise tabular.create_fdr_error(train)
    return scored.select_period(training.data)


def _fit_one(
    table: Table,
    plan: FeaturePlan,
    config: Config,
    calibrate: bool,
    progress: Progress = skip_progress,
) -> TrainingResult:
    if plan.kind == "table":
        return tabular.fit_table(table, plan, config, calibrate, progress)
    return dated.fit_dated_table(table, plan, config, progress)


def _score_one(
    pipeline: Pipeline, table: Table, options: ScoringOptions, progress: Progress = skip_progress
) -> ScoringResult:
    member = pipeline.member
    has_times = table.dates is not None or not pipeline.is_dated
    if isinstance(member, SeriesModel) and len(table) and has_times:
        return dated.score_dated_table(pipeline, member, table, options, progress)
    return tabular.score_rows(pipeline, table, options, progress)
