"""Scoring files and frames with a saved model, in bounded memory."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import polars as pl

from ocsvm_cli.config.alerts import AlertsConfig
from ocsvm_cli.config.data import DataConfig
from ocsvm_cli.config.overrides import override_config
from ocsvm_cli.config.section import Section
from ocsvm_cli.config.threshold import ThresholdConfig
from ocsvm_cli.diagnostics.checks import collect_model_warnings
from ocsvm_cli.diagnostics.drift import detect_drift
from ocsvm_cli.errors import InputError
from ocsvm_cli.parallel.prefetch import prefetch_items
from ocsvm_cli.pipeline import MergeMode, Pipeline, ScoringOptions, ScoringResult, score_table
from ocsvm_cli.progress import Progress, skip_progress
from ocsvm_cli.readers.sources import Source
from ocsvm_cli.storage.scores_frame import build_scores_frame
from ocsvm_cli.tables.loading import read_table, stream_tables
from ocsvm_cli.tables.table import Table
lazy from ocsvm_cli.pipeline.alerts import set_alert_interval
lazy from ocsvm_cli.tables.split import split_table


class ScoringSettings(Section):
    """The settings that may change after the fit."""

    data: DataConfig
    threshold: ThresholdConfig
    alerts: AlertsConfig

    @property
    def needs_all_rows(self) -> bool:
        """Whether a false-discovery rate or a split is set, which apply to the whole input."""
        return self.threshold.fdr is not None or self.data.split is not None


class BatchScorer:
    """Scores consecutive batches of rows, and carries a time series' state from one to the next."""

    def __init__(
        self,
        pipeline: Pipeline,
        overrides: Mapping[str, Any],
        mode: MergeMode = MergeMode.FILE,
        location: str = "the command line",
    ) -> None:
        """`overrides` are config keys that were given at `location`."""
        for key in overrides:
            if key.split(".")[0] not in ScoringSettings.model_fields:
                raise InputError(
                    f"{key} cannot change once a model is fitted. `score` takes threshold.*, "
                    "alerts.* and data.* keys; for others, run `ocsvm fit` again."
                )
            if key == "data.review":
                raise InputError("data.review is learnt by the fit. Pass it to `ocsvm fit`.")
        self.mode, self._overrides, self._location = mode, overrides, location
        self.last_result: ScoringResult | None = None
        self.warnings: dict[str, str] = {}
        self.set_pipeline(pipeline)

    def set_pipeline(self, pipeline: Pipeline) -> None:
        """Score later rows with `pipeline`, under the same overrides."""
        data, threshold = pipeline.data, pipeline.settings.threshold
        if data.split:  # the training file's split does not apply to other files
            data = data.model_copy(update={"split": None})
        self.settings = ScoringSettings(data=data, threshold=threshold, alerts=AlertsConfig())
        if self._overrides:
            self.settings = override_config(self.settings, self._overrides, self._location)
        if pipeline.panel and self.settings.data.tickers != data.tickers:
            raise InputError("data.tickers cannot change once a model is fitted with `market`.")
        if self.settings.alerts.false_alert_interval is not None:
            pipeline = set_alert_interval(pipeline, self.settings.alerts)
        self.pipeline = pipeline

    def score_batch(
        self,
        table: Table,
        first_row: int = 0,
        progress: Progress = skip_progress,
        mode: MergeMode = MergeMode.FILE,
    ) -> pl.DataFrame:
        """Return the rows of scores.csv for `table`, numbered from `first_row`."""
        return build_scores_frame(self._score_table(table, progress, mode), first_row=first_row)

    def _score_table(self, table: Table, progress: Progress, mode: MergeMode) -> ScoringResult:
        options = ScoringOptions(self.settings.threshold, mode=self.mode | mode)
        result = score_table(self.pipeline, table, options, progress)
        result = result.select_period(self.settings.data)
        self.pipeline, self.last_result = result.pipeline, result
        self.warnings |= dict(detect_drift(result))
        return result

    def score_files(
        self, paths: Sequence[Source], progress: Progress = skip_progress, *, at_once: bool = False
    ) -> Iterator[pl.DataFrame]:
        """Yield the rows of scores.csv in batches; in one with `at_once` or some settings."""
        options, schema, row_count = self.settings.data, self.pipeline.input_schema, 0
        if not (at_once or self.settings.needs_all_rows):
            tables: Iterator[Table] = prefetch_items(stream_tables(paths, options, schema))
        else:
            tables = iter([self.select_test_rows(read_table(paths, options, schema))])

        def report_progress(task: str, fraction: float) -> None:
            progress(f"{task} from row {row_count:,}", fraction)

        # The reasons of one batch are formatted, on one thread, while the next batch is scored.
        results = (self._score_table(table, report_progress, MergeMode.FILE) for table in tables)
        for result in prefetch_items(results):
            yield (frame := build_scores_frame(result, first_row=row_count))
            row_count += frame.height

    def select_test_rows(self, table: Table) -> Table:
        """Return the rows that `fit` leaves out under `data.split`; without it, all rows."""
        split = self.settings.data.split
        return table if split is None else split_table(table, split, self.pipeline.settings.seed)[1]

    def collect_warnings(self) -> dict[str, str]:
        """Return the warnings about the model and about the rows scored so far, by key."""
        warnings = collect_model_warnings(self.pipeline, self.settings.threshold)
        if not self.pipeline.converged:
            warnings["not_converged"] = "This model's fit had not converged."
        return warnings | self.warnings
