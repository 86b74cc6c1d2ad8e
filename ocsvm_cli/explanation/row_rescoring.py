"""Reading one row of a finished run again, and scoring it with the model that scored it then."""

import math
import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import polars as pl

from ocsvm_cli.config.loading import load_config
from ocsvm_cli.errors import InputError
from ocsvm_cli.experiment.dataset import load_dataset
from ocsvm_cli.files import hash_file
from ocsvm_cli.formatting import format_list
from ocsvm_cli.pipeline import ScoringOptions, ScoringResult, SeriesModel, fit_pipeline, score_table
from ocsvm_cli.pipeline.entities import take_entity
from ocsvm_cli.progress import Progress
from ocsvm_cli.storage import run_directory as files
from ocsvm_cli.storage.model_file import load_model
from ocsvm_cli.tables.table import Levels, Table

SCORE_TOLERANCE = 1e-4
"""Relative and absolute. A refit on another processor differs by less."""


class SourceRow:
    """The row at `row_index` of a run's `scores`, in the run's input files.

    Raises `InputError` if those files are unavailable, or no longer contain the row.
    """

    def __init__(self, directory: Path, scores: pl.DataFrame, row_index: int) -> None:
        self.directory, self.row_index = directory, row_index
        self.record = scores.row(row_index, named=True)
        self.config = load_config(directory / files.CONFIG)
        for path in self.config.data.input_paths:
            if not Path(path).is_file():
                name = "standard input" if path == "-" else os.path.relpath(path)
                raise InputError(f"The run read {name}, which cannot be read again.")
        self.pipeline = load_model(directory / files.MODEL).pipeline
        self.dataset = load_dataset(self.config)
        self.training, table = map(self._select_entity, (self.dataset.train, self.dataset.scored))
        self.prefix = table.select_rows(slice(_locate_row(table, scores, row_index) + 1))
        """The scored rows of the row's entity, up to and including it."""
        self.row = self.prefix.select_rows(slice(-1, None))

    def read_values(self) -> dict[str, float | str | None]:
        """Return the row's input columns; in a panel, with the changes that were scored."""
        columns, levels = self.row.columns, self.row.levels
        if panel := self.pipeline.panel:
            panel = panel if self.dataset.test is None else panel.merge_table(self.dataset.test)[0]
            cell = panel.locate_rows(replace(self.row, entities=np.array([self.record["entity"]])))
            columns = columns | panel.list_changes(cell)
            columns = {name: values for name, values in columns.items() if not np.isnan(values[0])}
        return {name: encode_value(value, levels.get(name)) for name, (value,) in columns.items()}

    def describe_changes(self, paths: Sequence[str], effect: str) -> list[str]:
        """Return a warning with this `effect` if any of `paths` is not as the run read it."""
        digests = {entry.sha256 for entry in files.read_manifest(self.directory).inputs}
        names = [Path(path).name for path in paths if hash_file(path) not in digests]
        return [f"{format_list(names)} changed after the run, so {effect}."] if names else []

    def score_row(self, progress: Progress) -> ScoringResult:
        """Return results that end with the row. Raises `InputError` if its score has changed."""
        scored, expected = self._score_prefix(progress), self.record["score"]
        score = float(scored.predictions.scores.score[-1])
        if not math.isclose(score, expected, rel_tol=SCORE_TOLERANCE, abs_tol=SCORE_TOLERANCE):
            raise InputError(
                f"The row now scores {score:.6g}, not {expected:.6g}: the input or the version of "
                f"ocsvm has changed. `ocsvm run {self.directory / files.CONFIG}` makes a new run."
            )
        return scored

    def _score_prefix(self, progress: Progress) -> ScoringResult:
        pipeline = self.pipeline.select_entity(self.record.get("entity"))
        options = ScoringOptions(self.config.threshold.model_copy(update={"fdr": None}))
        member, prefix = pipeline.member, self.prefix
        if not isinstance(member, SeriesModel) or not prefix.is_series:
            return score_table(pipeline, self.row, options)
        if self.dataset.test is not None:
            return score_table(pipeline, prefix, options, progress)
        schedule = member.history.walk.schedule
        if not schedule.hides_first_window:  # a score out of fold depends on later rows too
            scored = score_table(pipeline, self.training, options, progress)
            return scored.select_rows(np.arange(len(prefix)))
        if len(recent_rows := _select_rows_since_refit(prefix, member)):
            dated_member = replace(member, history=replace(member.history, is_dated=True))
            return score_table(pipeline.replace_member(dated_member), recent_rows, options)
        update = {
            "features": "auto" if schedule.is_multiscale else list(pipeline.feature_specs),
            "walk_forward": self.config.walk_forward.model_copy(update={"enabled": True}),
            "threshold": options.threshold,
        }
        scored_prefix = fit_pipeline(prefix, self.config.model_copy(update=update), progress).scored
        assert scored_prefix is not None
        return scored_prefix

    def _select_entity(self, table: Table) -> Table:
        if not self.pipeline.entities:
            return table
        return take_entity(table, np.flatnonzero(table.entities == self.record["entity"]))


def encode_value(value: float, levels: Levels | None = None) -> float | str | None:
    """Return `value` as JSON can hold it: None for NaN, and text for a level or an infinity."""
    if levels is not None:
        return levels.get(value)
    return None if math.isnan(value) else float(value) if math.isfinite(value) else str(value)


def _select_rows_since_refit(table: Table, member: SeriesModel) -> Table:
    """Return the rows that the saved model has scored itself, and holds, so they need no walk."""
    walk, dates = member.history.walk, table.dates
    if dates is None:  # the walk takes a row's number for its date
        dates = np.arange(len(table)).astype("datetime64[s]")
    recent_dates = walk.memory.log.dates[max(walk.refit_count - walk.memory.log_start, 0) :]
    refit_date = recent_dates[0] if len(recent_dates) else dates[-1]
    return replace(table, dates=dates).select_rows(dates > refit_date)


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
