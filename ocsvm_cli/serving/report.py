"""`score --report`: a run directory for rows that a saved model has scored."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import polars as pl

from ocsvm_cli.config.schema import Config
from ocsvm_cli.experiment.dataset import Dataset
from ocsvm_cli.experiment.evaluation import Evaluation
from ocsvm_cli.experiment.manifest import create_manifest
from ocsvm_cli.experiment.plot_data import build_plot_data
from ocsvm_cli.experiment.results import build_results, summarize_last_fit
from ocsvm_cli.model.fitting import FitResult
from ocsvm_cli.pipeline import Pipeline, ScoringResult, TrainingResult
from ocsvm_cli.pipeline.planning import build_training_data
from ocsvm_cli.pipeline.results import LastFit, RecordedFit
from ocsvm_cli.progress import Progress
from ocsvm_cli.report.page import render_report
from ocsvm_cli.serving.batches import BatchScorer
from ocsvm_cli.storage import run_directory as files
from ocsvm_cli.storage.model_file import save_model
from ocsvm_cli.storage.run_lock import lock_run_directory
from ocsvm_cli.storage.schema.summary import TrainingSummary, summarize_threshold


def write_report(
    directory: Path, scorer: BatchScorer, paths: Sequence[str], progress: Progress
) -> pl.DataFrame:
    """Score the files `paths`, write their report, and return the rows of scores.csv."""
    original = scorer.pipeline
    (scores,) = scorer.score_files(paths, progress, at_once=True)
    scored, settings = scorer.last_result, scorer.settings
    assert scored is not None
    absolute = tuple(path if path == "-" else str(Path(path).absolute()) for path in paths)
    data = settings.data.model_copy(update={"path": absolute, "test_path": absolute})
    changes = {"data": data, "baselines": ()}
    config = Config.model_validate({**dict(original.settings), **dict(settings), **changes})
    trained, dataset = _describe_stored_fit(original, scored), Dataset(scored.source, scored.source)
    evaluation = Evaluation(config, dataset, trained, scored, {}, None, [])
    training = TrainingSummary(
        fit=summarize_last_fit(trained),
        threshold=summarize_threshold(settings.threshold),
        notes=[],
        choices=[],
        warnings=scorer.collect_warnings(),
    )
    results = replace(build_results(evaluation, training), plots=build_plot_data(evaluation))
    results.tables.pop("nu_property", None)  # about the training rows
    results.summary["tables"] = list(results.tables)
    manifest = create_manifest(config, data.input_paths, dataset.digest)
    with lock_run_directory(directory, "", config, manifest, reuse=False) as run_paths:
        save_model(original, run_paths.work / files.MODEL)
        files.write_results(run_paths.work, results)
        render_report(run_paths.work, progress)
    return scores


def _describe_stored_fit(pipeline: Pipeline, scored: ScoringResult) -> TrainingResult:
    """A model file has no training rows, so the figures project the scored rows instead."""
    name, member = next(iter(pipeline.members.items()))
    fit = FitResult(member.model, member.converged, ())
    last_fit = LastFit(build_training_data(scored.source, pipeline.feature_specs, scored.rows), fit)
    fits = [RecordedFit(fit.list_records()[-1])]
    reason = "the model was fitted as such"
    return TrainingResult(pipeline, scored.features, {name: last_fit}, fits, pipeline.data, reason)
