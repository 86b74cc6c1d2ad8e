"""The file that Prometheus' textfile collector reads."""

import time
from collections.abc import Iterable
from pathlib import Path

import polars as pl
from prometheus_client import (
    CollectorRegistry,
    Counter,
    Gauge,
    disable_created_metrics,
    generate_latest,
)

from ocsvm_cli.files import write_atomically
from ocsvm_cli.pipeline import Pipeline
from ocsvm_cli.pipeline.alerts import get_last_times, get_latest_time
from ocsvm_cli.timeseries.alerts.alert import KINDS, EntityAlert

ROW_GAUGES = {
    "score": "The score of the last scored row.",
    "p_value": "The p-value of the last scored row.",
    "flag": "1 if the last scored row is flagged.",
}


class MetricsFile:
    """The metrics of one watched model, labelled with its name and each entity."""

    def __init__(self, path: Path, model_name: str) -> None:
        disable_created_metrics()  # type: ignore[no-untyped-call]
        self._path, self._model, self._registry = path, model_name, CollectorRegistry()
        self._row_gauges = {
            column: self._create_gauge(column, text, "entity")
            for column, text in ROW_GAUGES.items()
        }
        self._alerts = self._create_gauge("alert_open", "1 while open.", "entity", "kind")
        self._age = self._create_gauge("last_row_age_seconds", "Since the last row came.", "entity")
        self._time = self._create_gauge("last_update_timestamp_seconds", "Of this file.")
        self._rows = Counter(
            "ocsvm_rows", "Rows since the start.", ["model", "result"], registry=self._registry
        )
        for result in ("read", "skipped"):
            self._rows.labels(model_name, result)

    def add_rows(self, scores: pl.DataFrame, skipped_count: int) -> None:
        """Count the rows of `scores`, and keep each entity's last scored one."""
        self._rows.labels(self._model, "read").inc(scores.height)
        self._rows.labels(self._model, "skipped").inc(skipped_count)
        scored = scores.drop_nulls("score")
        last = scored.unique("entity", keep="last") if "entity" in scored else scored.tail(1)
        for row in last.iter_rows(named=True):
            for column, gauge in self._row_gauges.items():
                value = float("nan") if row[column] is None else row[column]
                gauge.labels(self._model, row.get("entity", "")).set(value)

    def write_file(
        self, pipeline: Pipeline, alerts: Iterable[EntityAlert], idle_seconds: float
    ) -> None:
        """Replace the file. `alerts` are open, and the latest row came `idle_seconds` ago."""
        latest_time = get_latest_time(pipeline)
        self._alerts.clear()
        self._age.clear()
        for entity, last_time in get_last_times(pipeline).items():
            lag_seconds = (latest_time - last_time) / 1e6
            self._age.labels(self._model, entity or "").set(idle_seconds + lag_seconds)
            for kind in KINDS:
                self._alerts.labels(self._model, entity or "", kind).set(0)
        for entity, alert in alerts:
            self._alerts.labels(self._model, entity or "", alert.kind).set(1)
        self._time.labels(self._model).set(time.time())
        write_atomically(self._path, generate_latest(self._registry))

    def _create_gauge(self, name: str, text: str, *labels: str) -> Gauge:
        return Gauge(f"ocsvm_{name}", text, ["model", *labels], registry=self._registry)
