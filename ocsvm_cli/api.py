"""The commands `run` and `score` as Python functions."""

import warnings
from collections.abc import Mapping, Sequence
from contextlib import nullcontext
from dataclasses import dataclass
from pathlib import Path
from typing import Any
lazy import tempfile

import polars as pl

from ocsvm_cli.config.loading import find_source, load_config
from ocsvm_cli.errors import InputError
from ocsvm_cli.parallel.fork import check_polars_after_fork
from ocsvm_cli.pipeline import MergeMode, Pipeline
from ocsvm_cli.pipeline.alerts import accept_alerts, list_open_alerts
from ocsvm_cli.progress import skip_progress
from ocsvm_cli.serving.batches import BatchScorer
from ocsvm_cli.storage import model_file
from ocsvm_cli.storage.scores_frame import build_alerts_frame
from ocsvm_cli.tables.loading import read_frame
lazy from ocsvm_cli.experiment.dataset import load_dataset
lazy from ocsvm_cli.experiment.run import OutputOptions, run_experiment
lazy from ocsvm_cli.report.page import render_report
lazy from ocsvm_cli.storage.run_directory import MODEL, BenchmarkResults

type Overrides = Mapping[str, Any]
"""Values by dotted config key, as in `{"threshold.rate": 0.01}`."""


class Model:
    """A fitted model with its feature definitions, from `load_model` or `run`."""

    def __init__(self, pipeline: Pipeline) -> None:
        self._pipeline = pipeline

    def __repr__(self) -> str:
        return f"Model(kind={self.kind!r}, features={self.features!r})"

    @property
    def kind(self) -> str:
        """`table`, `prices` or `series`."""
        return self._pipeline.kind

    @property
    def features(self) -> list[str]:
        """The names of the features, derived ones included."""
        return self._pipeline.names

    @property
    def entities(self) -> list[str]:
        """The tickers or machines that have their own model."""
        return self._pipeline.entities

    @property
    def alerts(self) -> pl.DataFrame:
        """The open alerts of a time series, with the columns of alerts.csv."""
        return build_alerts_frame(list_open_alerts(self._pipeline), self._pipeline)

    def accept(self, entity: str | None = None) -> pl.DataFrame:
        """Take the present state of `entity`, or of all, as normal. Return the accepted alerts."""
        self._pipeline, accepted = accept_alerts(self._pipeline, entity)
        return build_alerts_frame(accepted, self._pipeline)

    def score(self, data: Any, overrides: Overrides | None = None) -> pl.DataFrame:
        """Return the rows of scores.csv for `data`, and leave the model unchanged.

        `data` has the training file's raw columns. It is a Polars, pandas or pyarrow table, a
        dict for one row, a list of such dicts, a 2-D array, or one or more paths. `overrides` takes
        `threshold.*`, `alerts.*` and `data.*` keys. Bad input raises a `ValueError`.
        """
        return self._score_data(data, overrides, MergeMode.FILE)[0]

    def update(self, data: Any, overrides: Overrides | None = None) -> pl.DataFrame:
        """Return what `score` does, and add the new rows to this time-series model in memory."""
        if not self._pipeline.is_time_series:
            raise InputError("update is for models of a time series. Use score for a table.")
        scores, self._pipeline = self._score_data(data, overrides, MergeMode.UPDATE)
        return scores

    def save(self, path: str | Path) -> None:
        """Write the model file atomically."""
        model_file.save_model(self._pipeline, Path(path))

    def _score_data(
        self, data: Any, overrides: Overrides | None, mode: MergeMode
    ) -> tuple[pl.DataFrame, Pipeline]:
        check_polars_after_fork()
        scorer = BatchScorer(self._pipeline, overrides or {}, mode, "overrides")
        settings = scorer.settings
        if paths := _list_paths(data):
            scores = pl.concat(scorer.score_files(paths), how="diagonal")
        else:
            table = read_frame(data, settings.data, self._pipeline.input_schema)
            scores = scorer.score_batch(scorer.select_test_rows(table))
        for message in scorer.collect_warnings().values():
            warnings.warn(message, stacklevel=3)
        return scores, scorer.pipeline


@dataclass(frozen=True)
class Run:
    """The results of `run`. A benchmark has no `scores` and no `model`."""

    summary: Mapping[str, Any]
    """The contents of summary.json."""
    scores: pl.DataFrame | None
    """The rows of scores.csv."""
    tables: dict[str, pl.DataFrame]
    """The run's tables by name, such as `top_anomalies` and `metrics`."""
    model: Model | None
    directory: Path | None
    """The run directory, if `out` was given."""


def load_model(path: str | Path) -> Model:
    """Read a model file of any released format. Loading runs no code from the file."""
    return Model(model_file.load_model(Path(path)).pipeline)


def run(
    source: str | Path | Sequence[str | Path],
    overrides: Overrides | None = None,
    *,
    out: str | Path | None = None,
    report: bool = True,
    cluster: str | None = None,
) -> Run:
    """Do what `ocsvm run` does, and return the results.

    `source` is a YAML config, the name of a bundled study, or one or more data files. Without
    `out`, nothing is kept on disk; with it, the run directory is written there, with its report
    unless `report` is false. `cluster` is the address of a Dask scheduler for the trials.
    """
    if not (paths := _list_paths(source)):
        raise InputError(f"source must be a path or a list of paths, not {type(source).__name__}.")
    check_polars_after_fork()
    config_path = find_source(paths[0])
    data_paths = {"data.path": paths} if len(paths) > 1 else {}
    config = load_config(config_path, {**data_paths, **(overrides or {})}, "overrides")
    renderer = render_report if report and out is not None else None
    with tempfile.TemporaryDirectory() if out is None else nullcontext(out) as directory:
        output = OutputOptions(Path(directory), config_path.stem, reuse=False, source=config_path)
        dataset = None if config.benchmark else load_dataset(config)
        results = run_experiment(
            config, dataset, output, cluster=cluster, render_report=renderer, progress=skip_progress
        ).results
        kept_directory = None if out is None else Path(out)
        if isinstance(results, BenchmarkResults):
            return Run(results.summary, None, results.tables, None, kept_directory)
        model = load_model(Path(directory) / MODEL)
    return Run(results.summary, results.scores, results.tables, model, kept_directory)


def _list_paths(data: Any) -> list[str]:
    """Return `data` as a list of paths, or an empty list if it is no path or list of paths."""
    items = data if isinstance(data, list | tuple) else [data]
    return list(map(str, items)) if all(isinstance(item, str | Path) for item in items) else []
