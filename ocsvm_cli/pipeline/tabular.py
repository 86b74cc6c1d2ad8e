"""Fitting and scoring independent rows."""

from dataclasses import replace

from ocsvm_cli.config.schema import Config
from ocsvm_cli.errors import InputError
from ocsvm_cli.features.computation import compute_feature_rows, create_feature_table
from ocsvm_cli.model.fitting import fit_model
from ocsvm_cli.model.scores import Scores, apply_threshold, concatenate_scores
from ocsvm_cli.pipeline import planning
from ocsvm_cli.pipeline.members import Pipeline, TableModel
from ocsvm_cli.pipeline.results import (
    LastFit,
    RecordedFit,
    ScoringOptions,
    ScoringResult,
    TrainingResult,
)
from ocsvm_cli.progress import Progress
from ocsvm_cli.tables.table import Table

BATCH_ROWS = 32_768


def fit_table(
    table: Table, plan: planning.FeaturePlan, config: Config, calibrate: bool, progress: Progress
) -> TrainingResult:
    """Fit one model on all rows of `table`."""
    rows = compute_feature_rows(table, plan.feature_specs)
    training = planning.build_training_data(table, plan.feature_specs, rows)
    training = replace(training, confirmed=table.confirmed)
    fit = fit_model(training, planning.extract_fit_settings(config), progress, calibrate=calibrate)
    features = create_feature_table(table, plan.feature_specs, rows)
    fingerprint = planning.compute_fingerprint(rows)
    member = TableModel(fit.converged, fingerprint, features.levels, fit.model)
    pipeline = planning.create_pipeline(table, plan, config, member)
    last_fits: dict[str | None, LastFit] = {None: LastFit(training, fit)}
    fits = [RecordedFit(record) for record in fit.list_records()]
    return TrainingResult(pipeline, features, last_fits, fits, config.data, plan.kind_reason)


def score_rows(
    pipeline: Pipeline, table: Table, options: ScoringOptions, progress: Progress
) -> ScoringResult:
    """Score each row of `table` on its own."""
    specs, member, threshold = pipeline.feature_specs, pipeline.member, options.threshold
    if pipeline.is_time_series and len(table) and any(feature.kind != "value" for feature in specs):
        raise InputError(f"{table.source} has no dates, and the model's features need them.")
    rows = compute_feature_rows(table, specs)
    if threshold.fdr is not None and planning.compute_fingerprint(rows) == member.fingerprint:
        raise create_fdr_error(table)
    parts = []
    for start in range(0, len(rows), BATCH_ROWS):
        parts.append(member.model.score(rows[start : start + BATCH_ROWS], threshold.rule))
        progress("Scoring", (start + len(parts[-1])) / len(rows))
    scores = (
        parts[0] if len(parts) == 1 else concatenate_scores([Scores.create_unscored(0), *parts])
    )
    predictions = apply_threshold(scores, threshold)
    if options.reasons:
        member.model.add_reasons(scores, rows, predictions.flag)
    features = create_feature_table(table, specs, rows)
    return ScoringResult(features, rows, predictions, pipeline, table, len(table))


def create_fdr_error(table: Table) -> InputError:
    """Return the error for `threshold.fdr` on the training rows `table`."""
    return InputError(
        f"threshold.fdr needs new rows, and {table.source} holds the training rows, whose "
        "p-values are only ranks. Score another file (data.test_path), or use threshold.rate."
    )
