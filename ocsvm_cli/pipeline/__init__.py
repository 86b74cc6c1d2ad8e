"""Fitting and scoring tables, with a member model for each entity."""

from dataclasses import replace
from functools import partial

from ocsvm_cli.errors import InputError
from ocsvm_cli.pipeline.members import Member, Pipeline
from ocsvm_cli.pipeline.results import ScoringOptions, ScoringResult, TrainingResult
from ocsvm_cli.pipeline.tabular import create_fdr_error, fit_table
from ocsvm_cli.progress import Progress, skip_progress
from ocsvm_cli.tables.table import Table
from ocsvm_cli.timeseries.update import MergeMode
lazy from ocsvm_cli.config.schema import Config
lazy from ocsvm_cli.pipeline.alerts import record_blank_rows
lazy from ocsvm_cli.pipeline.entities import fit_entities, score_entities
lazy from ocsvm_cli.pipeline.panels import fit_panel
lazy from ocsvm_cli.pipeline.planning import create_feature_plan
lazy from ocsvm_cli.pipeline.series import SeriesModel, fit_series_table
lazy from ocsvm_cli.tables.panels import is_panel

__all__ = [
    "Member",
    "MergeMode",
    "Pipeline",
    "ScoringOptions",
    "ScoringResult",
    "SeriesModel",
    "TrainingResult",
    "create_feature_plan",
]


def fit_pipeline(
    table: Table, config: Config, progress: Progress = skip_progress, *, calibrate: bool = True
) -> TrainingResult:
    """Fit a model, or one for each entity. Without `calibrate`, a table gets no p-values."""
    plan = create_feature_plan(table, config)
    fit_member = (
        partial(fit_table, calibrate=calibrate) if plan.kind == "table" else fit_series_table
    )
    try:
        if is_panel(table):
            training = fit_panel(table, plan, progress)
        elif table.entities is None:
            training = fit_member(table, plan, progress)
        else:
            training = fit_entities(fit_member, table, plan, progress)
    except InputError as error:
        raise InputError(f"{table.source}: {error}") from None
    if training.scored is not None:
        pipeline = record_blank_rows(training.pipeline, table.last_blank_date)
        scored = replace(training.scored, pipeline=pipeline)
        training = replace(training, pipeline=pipeline, scored=scored)
    notes, choices = (*training.notes, *plan.notes), (*plan.choices, *training.choices)
    return replace(training, notes=notes, choices=choices)


def score_table(
    pipeline: Pipeline, table: Table, options: ScoringOptions, progress: Progress = skip_progress
) -> ScoringResult:
    """Score every row of `table`. The result's `pipeline` is the state after those rows."""
    if pipeline.is_time_series:
        pipeline = record_blank_rows(pipeline, table.last_blank_date)
    if None in pipeline.members or pipeline.panel:  # one member scores all rows
        return pipeline.member.score_table(pipeline, table, options, progress)
    return score_entities(pipeline, table, options, progress)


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
        raise create_fdr_error(train)
    return scored.select_period(training.data)
