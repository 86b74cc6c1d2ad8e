"""Fitting and scoring independent rows."""

from dataclasses import dataclass, replace

from ocsvm_cli.errors import InputError
from ocsvm_cli.features.computation import compute_feature_rows
from ocsvm_cli.model.model import FittedModel
from ocsvm_cli.model.scores import Scores, apply_threshold
from ocsvm_cli.pipeline.members import Member, Pipeline
from ocsvm_cli.pipeline.results import (
    LastFit,
    RecordedFit,
    ScoringOptions,
    ScoringResult,
    TrainingResult,
)
from ocsvm_cli.progress import Progress, skip_progress
from ocsvm_cli.tables.table import Table
lazy from ocsvm_cli.model.fitting import fit_model
lazy from ocsvm_cli.pipeline.planning import FeaturePlan, build_training_data, compute_fingerprint

BATCH_ROWS = 32_768


@dataclass(frozen=True, eq=False)
class TableModel(Member):
    """The fit of independent rows."""

    model: FittedModel

    def score_table(
        self, pipeline: Pipeline, table: Table, options: ScoringOptions, progress: Progress
    ) -> ScoringResult:
        return score_rows(pipeline, table, options, progress)


def fit_table(
    table: Table, plan: FeaturePlan, progress: Progress = skip_progress, *, calibrate: bool
) -> TrainingResult:
    """Fit one model on all rows of `table`."""
    rows = compute_feature_rows(table, plan.feature_specs)
    training = build_training_data(table, plan.feature_specs, rows)
    training = replace(training, confirmed=table.confirmed)
    fit = fit_model(training, plan.settings, progress, calibrate=calibrate)
    member = TableModel(fit.converged, *plan.identify_rows(table, rows), fit.model)
    return TrainingResult(
        plan.create_pipeline(table, member),
        {None: LastFit(training, fit)},
        [RecordedFit(record) for record in fit.list_records()],
        plan.config.data,
        plan.kind_reason,
        table.notes,
    )


def score_rows(
    pipeline: Pipeline, table: Table, options: ScoringOptions, progress: Progress
) -> ScoringResult:
    """Score each row of `table` on its own."""
    member, threshold = pipeline.member, options.threshold
    rows = compute_feature_rows(table, pipeline.feature_specs)
    if threshold.fdr is not None and compute_fingerprint(rows) == member.fingerprint:
        raise create_fdr_error(table)
    parts = []
    for start in range(0, len(rows), BATCH_ROWS):
        parts.append(member.model.score(rows[start : start + BATCH_ROWS], threshold.rule))
        progress("Scoring", (start + len(parts[-1])) / len(rows))
    scores = parts[0] if len(parts) == 1 else Scores.create_unscored(0).append_rows(*parts)
    predictions = apply_threshold(scores, threshold)
    if options.reasons:
        member.model.add_reasons(scores, rows, predictions.flag)
    return ScoringResult(pipeline, table, rows, predictions)


def create_fdr_error(table: Table) -> InputError:
    """Return the error for `threshold.fdr` on the training rows `table`."""
    return InputError(
        f"threshold.fdr needs new rows, and {table.source} holds the training rows, whose "
        "p-values are only ranks. Score another file (data.test_path), or use threshold.rate."
    )
