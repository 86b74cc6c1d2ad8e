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
    evaluation, member = Evaluation(config, scored), original.member
    records = FitResult(member.model, member.converged, ()).list_records()[-1:]
    training = TrainingSummary(
        fit=summarize_last_fit(original, records),
        threshold=summarize_threshold(settings.threshold),
        notes=[],
        choices=[],
        warnings=scorer.collect_warnings(),
    )
    results = replace(build_results(evaluation, training), plots=build_plot_data(evaluation))
    manifest = create_manifest(config, data.input_paths, Dataset(scored.source, None).digest)
    with lock_run_directory(directory, "", config, manifest, reuse=False) as run_paths:
        save_model(original, run_paths.work / files.MODEL)
        files.write_tables_and_summary(run_paths.work, results)
        files.write_rows(run_paths.work, results)
        render_report(run_paths.work, progress)
    return scores
