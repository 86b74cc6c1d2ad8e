"""From a config and its data to everything that a run stores."""

from collections.abc import Sequence
from typing import cast

import polars as pl

from ocsvm_cli.diagnostics.checks import collect_scoring_warnings, collect_training_warnings
from ocsvm_cli.experiment.evaluation import Evaluation, flatten_record
from ocsvm_cli.experiment.heap import trim_heap
from ocsvm_cli.experiment.tables import build_run_tables
from ocsvm_cli.features.timing import format_time_unit
from ocsvm_cli.formatting import format_list
from ocsvm_cli.model.fitting import FitRecord, describe_views
from ocsvm_cli.model.hyperparameters import describe_hyperparameters
from ocsvm_cli.model.scores import count_suppressed_alarms
from ocsvm_cli.pipeline import Pipeline, TrainingResult
from ocsvm_cli.pipeline.alerts import get_last_times, list_open_alerts
from ocsvm_cli.pipeline.entities import describe_entities
from ocsvm_cli.storage.run_directory import Results
from ocsvm_cli.storage.schema.summary import (
    DataSummary,
    FitSummary,
    RunSummary,
    TrainingSummary,
    summarize_threshold,
)
from ocsvm_cli.storage.scores_frame import build_scores_frame
lazy from ocsvm_cli.timeseries.schedule import MIN_ROWS_TO_WALK


def build_results(evaluation: Evaluation, training: TrainingSummary) -> Results:
    """Return the summary, scores.csv and the tables of a run, without its sweeps."""
    config, scored, metrics = evaluation.config, evaluation.scored, evaluation.metrics
    scores = build_scores_frame(scored)
    if (smoothed := evaluation.detectors["ocsvm"].smoothed_score) is not None:
        scores = scores.with_columns(smoothed_score=pl.Series(smoothed, nan_to_null=True))
    trim_heap()
    tables = build_run_tables(evaluation, scores)
    training["notes"] = list(dict.fromkeys([*training["notes"], *scored.source.notes]))
    training["warnings"] |= collect_scoring_warnings(scored, is_test_data=evaluation.has_test_rows)
    training["warnings"] |= evaluation.warnings
    summary: RunSummary = {
        "title": config.title or f"Anomalies in {scored.source.source}",
        "description": config.description,
        "data": _summarize_data(evaluation),
        **training,
        "metrics": metrics.get(None, {}),
        "metrics_by_kind": {kind: each for kind, each in metrics.items() if kind is not None},
        "sweeps": {},
        "alerts": [alert.format_record(name) for name, alert in list_open_alerts(scored.pipeline)],
        "tables": list(tables),
    }
    return Results(summary, scores, tables)


def summarize_last_fit(pipeline: Pipeline, records: Sequence[FitRecord]) -> FitSummary:
    """Return the settings and the certificate of the last of the fits `records`."""
    method = {"solver": pipeline.settings.solver.name, "kernel": pipeline.settings.model.kernel}
    totals = {"converged": pipeline.converged, "n_fits": len(records)}
    return cast(FitSummary, flatten_record(records[-1]) | method | totals)


def summarize_training(trained: TrainingResult) -> TrainingSummary:
    """Return the part of the summary that `ocsvm fit` prints too."""
    settings, fit = trained.pipeline.settings, trained.reported_fit.result
    fits = {name: each.result for name, each in trained.last_fits.items()}
    groups = _attribute_notes({name: each.groups for name, each in fits.items()})
    others = _attribute_notes({name: each.notes[len(each.groups) :] for name, each in fits.items()})
    notes = [*trained.notes, *groups, *others]
    gammas = [each.kernel.gamma for each in fit.model.svms]
    choices = [
        *describe_hyperparameters(settings, gammas),
        *describe_views(fit.model),
        *trained.choices,
    ]
    if trained.walked:
        choices.append(
            f"Walked forward through {len(trained.fits):,} fits: each row is scored, scaled and "
            "calibrated by earlier rows alone, and the first rows are left unscored."
        )
    short_names = [
        str(name)
        for name, member in trained.pipeline.series.items()
        if not member.history.walk.schedule.hides_first_window
    ]
    if short_names:
        subject = f"The rows of {format_list(short_names, 5)}" if trained.walked else "These rows"
        notes.append(
            f"{subject} are scored out of fold, in blocks, so a row's score uses later rows too. "
            f"From {MIN_ROWS_TO_WALK} rows on, or with walk_forward.window set, only earlier rows "
            "are used."
        )
    return TrainingSummary(
        fit=summarize_last_fit(trained.pipeline, [each.record for each in trained.fits]),
        threshold=summarize_threshold(settings.threshold),
        notes=notes,
        groups=groups,
        choices=choices,
        warnings=collect_training_warnings(trained),
    )


def _attribute_notes(by_entity: dict[str | None, tuple[str, ...]]) -> list[str]:
    """Return the notes of all fits, with the names of their entities if there are any."""
    if None in by_entity:
        return list(by_entity[None])
    return describe_entities({str(name): " ".join(n) for name, n in by_entity.items() if n})


def _summarize_data(evaluation: Evaluation) -> DataSummary:
    scored, trained = evaluation.scored, evaluation.trained
    pipeline, predictions = scored.pipeline, scored.predictions
    scored_on = "walk_forward" if trained and trained.walked else "training"
    data = DataSummary(
        source=scored.source.source,
        features=pipeline.names,
        n_rows=len(scored.rows),
        n_scored=int(predictions.scored.sum()),
        n_flagged=int(predictions.flag.sum()),
        scored_on="test" if evaluation.has_test_rows else scored_on,
        dated=scored.source.dates is not None,
        kind=pipeline.kind,
        kind_reason=trained.kind_reason if trained else "the model was fitted as such",
    )
    if (used_names := pipeline.list_used_names()) != pipeline.names:
        data["used_features"] = used_names
    if pipeline.entities:
        data["n_entities"] = len(pipeline.entities)
    if pipeline.is_time_series:
        step = next(iter(pipeline.series.values())).history.lookback.step
        data["time_unit"] = format_time_unit(step) if pipeline.is_dated else "row"
        if scored.source.is_series and not pipeline.is_dated:
            times = get_last_times(pipeline).items()
            data["last_row_numbers"] = {name or "": time // 1_000_000 for name, time in times}
        if evaluation.config.threshold.adaptive:
            data["n_suppressed"] = count_suppressed_alarms(predictions, evaluation.config.threshold)
    return data
