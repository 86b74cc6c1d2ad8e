"""The rows of scores.csv."""

from collections.abc import Iterable

import numpy as np
import polars as pl

from ocsvm_cli.pipeline import Pipeline, ScoringResult
from ocsvm_cli.reasons.text import format_reasons
from ocsvm_cli.storage.schema.scores import RESERVED_COLUMNS
from ocsvm_cli.tables.panels import MARKET
from ocsvm_cli.tables.table import Table
lazy from ocsvm_cli.pipeline.alerts import list_stopped_entities
lazy from ocsvm_cli.timeseries.alerts.alert import KINDS, PUBLIC_FIELDS, EntityAlert

TOP_ROWS = 20


def build_scores_frame(scored: ScoringResult, first_row: int = 0) -> pl.DataFrame:
    """Return the rows of scores.csv, numbered from `first_row`. Unscored rows have null results."""
    predictions, table = scored.predictions, scored.source
    row_numbers = np.arange(len(predictions.flag)) + first_row
    columns: dict[str, np.ndarray | pl.Series] = {"row": row_numbers}
    if table.entities is not None:
        columns["entity"] = pl.Series(table.entities, dtype=pl.String)
    if table.date_texts is not None or table.dates is not None:
        columns["date"] = _format_dates(table)
    for name, values in table.ids.items():
        while name in RESERVED_COLUMNS or name in columns:
            name = f"input_{name}"
        columns[name] = pl.Series(values, dtype=pl.String)
    columns |= {name: getattr(predictions.scores, name) for name in ("score", "margin", "p_value")}
    flag = pl.Series(predictions.flag.astype(np.int8))
    if not predictions.scored.all():
        flag.scatter(np.flatnonzero(~predictions.scored), None)
    columns |= {
        "level": predictions.level,
        "flag": flag,
        "reason": format_reasons(scored),
        "input_row": row_numbers if table.input_rows is None else table.input_rows,
    }
    if scored.pipeline.is_time_series:
        codes = np.zeros_like(row_numbers) if scored.alert_codes is None else scored.alert_codes
        columns["alert"] = pl.Series([None, *KINDS])[codes]
    return pl.DataFrame([pl.Series(*each, nan_to_null=True) for each in columns.items()])


def build_alerts_frame(alerts: Iterable[EntityAlert], pipeline: Pipeline) -> pl.DataFrame:
    """Return the rows of alerts.csv for `alerts` of `pipeline`."""
    names = ["entity", *PUBLIC_FIELDS] if pipeline.entities else PUBLIC_FIELDS
    schema = {name: pl.Float64 if name == "score" else pl.String for name in names}
    return pl.DataFrame([alert.format_record(entity) for entity, alert in alerts], schema)


def select_top_rows(scores: pl.DataFrame) -> pl.DataFrame:
    """Return the `TOP_ROWS` highest scores, flagged or not. Rounding keeps ties in file order."""
    score = pl.col("score").round(9)
    ranked = scores.filter(score >= score.top_k(TOP_ROWS).min()).sort(-score, "row").head(TOP_ROWS)
    return ranked.select(
        pl.exclude("margin", "level", "reason", "alert", "smoothed_score"), "reason"
    )


def select_latest_rows(scores: pl.DataFrame, pipeline: Pipeline) -> pl.DataFrame:
    """Return the last row or, with entities in time, that of each one that has not stopped.

    A panel's market comes first. The others are ranked by p-value, comparable across models.
    """
    if not pipeline.is_time_series or "entity" not in scores or not scores["entity"].count():
        return scores.tail(1)
    is_stopped = pl.col("entity").is_in(list_stopped_entities(pipeline))
    rows = scores.filter(pl.col("entity").is_last_distinct(), ~is_stopped)
    return rows.sort(
        pl.col("entity") != MARKET, "p_value", -pl.col("score").round(9), "entity", nulls_last=True
    )


def _format_dates(table: Table) -> pl.Series:
    if table.date_texts is None and table.dates is not None:
        # As bytes, the ISO 8601 text takes a quarter of the time and memory of a Unicode array.
        return pl.Series(table.dates.astype(bytes)).cast(pl.String)
    return pl.Series(table.date_texts, dtype=pl.String)
