"""Scoring one row of a finished run again, with the model that scored it then."""

import math
import os
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import polars as pl

from ocsvm_cli.arrays import Floats
from ocsvm_cli.config.loading import load_config
from ocsvm_cli.config.schema import Config
from ocsvm_cli.errors import InputError
from ocsvm_cli.experiment.dataset import load_dataset
from ocsvm_cli.features.computation import compute_feature_rows
from ocsvm_cli.files import hash_file
from ocsvm_cli.model.model import FittedModel
from ocsvm_cli.pipeline import (
    Pipeline,
    ScoringOptions,
    ScoringResult,
    SeriesModel,
    fit_pipeline,
    score_table,
)
from ocsvm_cli.pipeline.entities import take_entity
from ocsvm_cli.progress import Progress
from ocsvm_cli.storage import run_directory as files
from ocsvm_cli.storage.model_file import load_model
from ocsvm_cli.tables.table import Table
from ocsvm_cli.timeseries.walk_forward import Walk

SCORE_TOLERANCE = 1e-4
"""Relative and absolute. A refit on another processor differs by less."""


@dataclass(frozen=True, eq=False)
class RescoredRow:
    """One row as it was read and scored."""

    source: Table
    scored: ScoringResult | None = None
    """Ends with the row, and its `pipeline` has the model that scored it. None if unscored."""
    training_rows: Floats | None = None
    """The feature rows of the training table, or of the recent past of a time series."""
    changed_inputs: Sequence[str] = ()
    """The changed files that `source` or `training_rows` depend on, unverified by the score."""
    series: Table | None = None
    """The rows of a time series up to this one."""


def rescore_row(
    directory: Path, results: files.Results, row_index: int, progress: Progress
) -> RescoredRow:
    """Return the row at `row_index` of scores.csv, recomputed from the run's input files.

    Raises `InputError` if those files are unavailable, or no longer give the stored score.
    """
    config = load_config(directory / files.CONFIG)
    record = results.scores.row(row_index, named=True)
    for path in config.data.input_paths:
        if not Path(path).is_file():
            name = "standard input" if path == "-" else os.path.relpath(path)
            raise InputError(f"The run read {name}, which cannot be read again.")
    pipeline, dataset = load_model(directory / files.MODEL).pipeline, load_dataset(config)
    table, training = dataset.scored, dataset.train
    if panel := pipeline.panel:
        panel = panel if dataset.test is None else panel.merge_table(table)[0]
    if pipeline.entities:
        table, training = (
            take_entity(each, np.flatnonzero(each.entities == record["entity"]))
            for each in (table, training)
        )
    index = _locate_row(table, results.scores, row_index)
    source = table.select_rows(slice(index, index + 1))
    if panel:
        cell = panel.locate_rows(replace(source, entities=np.array([record["entity"]])))
        columns = (source.columns | panel.list_changes(cell)).items()
        source = replace(source, columns={name: x for name, x in columns if not np.isnan(x[0])})
    if record["score"] is None or panel:
        return RescoredRow(
            source, changed_inputs=_find_changed_files(directory, config.data.input_paths)
        )
    pipeline = pipeline.select_entity(record.get("entity"))
    changed_inputs: list[str] = []
    threshold = config.threshold.model_copy(update={"fdr": None})
    if not isinstance(member := pipeline.member, SeriesModel) or not table.is_series:
        scored = score_table(pipeline, source, ScoringOptions(threshold))
        changed_inputs = _find_changed_files(directory, config.data.path)
        specs = pipeline.feature_specs
        training_rows = None if changed_inputs else compute_feature_rows(training, specs)
    else:
        config = config.model_copy(update={"threshold": threshold})
        is_walked, table = (
            member.history.walk.schedule.hides_first_window,
            table.select_rows(slice(index + 1)),
        )
        if dataset.test is None and is_walked:
            scored = _rescore_training_rows(pipeline, member.history.walk, config, table, progress)
        elif dataset.test is None and table.dates is None:  # only the whole file is recognized
            scored = score_table(pipeline, training, ScoringOptions(threshold))
            scored = scored.select_rows(np.arange(index + 1))
        else:
            scored = score_table(pipeline, table, ScoringOptions(threshold), progress)
        assert isinstance(scored.pipeline.member, SeriesModel)
        training_rows = scored.pipeline.member.history.walk.memory.log.rows
    score = float(scored.predictions.scores.score[-1])
    if not math.isclose(score, record["score"], rel_tol=SCORE_TOLERANCE, abs_tol=SCORE_TOLERANCE):
        raise InputError(
            f"The row now scores {score:.6g}, not {record['score']:.6g}: the input or the version "
            f"of ocsvm has changed. `ocsvm run {directory / files.CONFIG}` makes a new run."
        )
    return RescoredRow(source, scored, training_rows, changed_inputs, table)


def _find_changed_files(directory: Path, paths: Sequence[str]) -> list[str]:
    """Return the names of those `paths` whose content the run in `directory` did not read."""
    digests = {entry.sha256 for entry in files.read_manifest(directory).inputs}
    return [Path(path).name for path in paths if hash_file(path) not in digests]


def _rescore_training_rows(
    pipeline: Pipeline, walk: Walk[FittedModel], config: Config, table: Table, progress: Progress
) -> ScoringResult:
    """Return results that end with the last row of `table`, a prefix of the training rows."""
    options = ScoringOptions(config.threshold)
    # The saved model scored the rows since its refit, so those need no walk.
    recent_dates = walk.memory.log.dates[max(walk.refit_count - walk.memory.log_start, 0) :]
    if table.dates is not None and len(recent_dates) and table.dates[-1] > recent_dates[0]:
        return score_table(pipeline, table.select_rows(table.dates > recent_dates[0]), options)
    update = {
        "features": "auto" if walk.schedule.is_multiscale else list(pipeline.feature_specs),
        "walk_forward": config.walk_forward.model_copy(update={"enabled": True}),
    }
    scored = fit_pipeline(table, config.model_copy(update=update), progress).scored
    assert scored is not None
    return scored


def _locate_row(table: Table, scores: pl.DataFrame, row_index: int) -> int:
    """Return the position in `table` of a row of `scores`.

    A time series is matched by date, so that rows added to the file since the run do not matter.
    """
    record = scores.row(row_index, named=True)
    if table.dates is not None:
        dates = np.datetime_as_string(table.dates) if table.date_texts is None else table.date_texts
        key = {name: record[name] for name in ("entity", "date") if name in record}
        matches = np.flatnonzero(dates == record["date"])[scores[:row_index].filter(**key).height :]
    elif table.input_rows is not None and "input_row" in record:
        matches = np.flatnonzero(table.input_rows == record["input_row"])
    else:
        matches = np.arange(len(table))[record["row"] :]
    if not len(matches):
        raise InputError(f"{table.source} no longer contains the row.")
    return int(matches[0])
