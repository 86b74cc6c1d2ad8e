"""The tables of a run that are about time and entities."""

import polars as pl

from ocsvm_cli.experiment.evaluation import Evaluation
from ocsvm_cli.pipeline.alerts import list_alerts
from ocsvm_cli.storage.scores_frame import build_alerts_frame, select_latest_rows
from ocsvm_cli.timeseries.episodes import MAX_EPISODE_BREAK
lazy from ocsvm_cli.tables.events import read_events
lazy from ocsvm_cli.timeseries.events import match_events


def build_series_tables(evaluation: Evaluation, scores: pl.DataFrame) -> dict[str, pl.DataFrame]:
    """Return the tables that apply to the run, by name. `scores` holds the rows of scores.csv."""
    scored, tables = evaluation.scored, {}
    if scored.pipeline.is_time_series:
        tables["alerts"] = build_alerts_frame(list_alerts(scored), scored.pipeline)
        tables["episodes"] = _build_episodes_table(scores)
    if scored.pipeline.is_time_series and scored.source.dates is not None:
        tables["alarms_by_year"] = _build_alarms_table(evaluation, scores)
        if scored.pipeline.entities:
            tables["latest"] = select_latest_rows(scores, scored.pipeline).drop(
                "margin", "level", "smoothed_score"
            )
    if scored.pipeline.entities:
        tables["entities"] = _build_entities_table(evaluation, scores)
    if evaluation.config.data.events is not None:
        tables["events"] = _build_events_table(evaluation, evaluation.config.data.events)
    return tables


def _build_episodes_table(scores: pl.DataFrame) -> pl.DataFrame:
    entity = ["entity"] if "entity" in scores.columns else []
    starts_episode = (pl.col("row").diff() > MAX_EPISODE_BREAK + 1).fill_null(True)
    peak = pl.col("smoothed_score").arg_max()
    time = pl.col("date" if "date" in scores.columns else "input_row")
    return (
        scores.filter(pl.col("flag") == 1)
        .group_by(*entity, starts_episode.cum_sum().alias("episode"), maintain_order=True)
        .agg(
            start=time.first(),
            end=time.last(),
            flagged_days=pl.len(),
            peak=time.get(peak),
            score=pl.max("score"),
            reason=pl.col("reason").get(peak),
        )
        .drop("episode")
    )


def _build_alarms_table(evaluation: Evaluation, scores: pl.DataFrame) -> pl.DataFrame:
    flags = {name: predictions.flag for name, predictions in evaluation.detectors.items()}
    rows = scores.select(year=pl.col("date").str.head(4)).with_columns(**flags)
    rows = rows.filter(evaluation.scored.predictions.scored)
    counts = [pl.len().alias("days")]
    for name in flags:
        counts += [pl.col(name).sum().alias(f"{name}_alarms"), pl.mean(name).alias(f"{name}_rate")]
    years = rows.group_by("year").agg(counts).sort("year")
    table = pl.concat([years, rows.select(pl.lit("all").alias("year"), *counts)])
    threshold = evaluation.config.threshold
    target = threshold.rate if threshold.rule == "calibrated" else None
    return table.insert_column(2, pl.lit(target, pl.Float64).alias("target"))


def _build_entities_table(evaluation: Evaluation, scores: pl.DataFrame) -> pl.DataFrame:
    causes = evaluation.scored.skipped_entities | evaluation.trained.skipped_entities
    causes |= dict.fromkeys(evaluation.scored.source.empty_entities, "It has no values.")
    statuses = {name: f"skipped: {cause}" for name, cause in causes.items()}
    without_rows = pl.DataFrame(
        {"entity": evaluation.scored.source.empty_entities}, {"entity": pl.String}
    )
    return (
        scores.group_by("entity")
        .agg(rows=pl.len(), scored=pl.count("score"), flagged=pl.col("flag").cast(int).sum())
        .join(without_rows, "entity", "full", coalesce=True)
        .fill_null(0)
        .sort("entity")
        .with_columns(
            status=pl.col("entity").replace_strict(statuses, default="ok", return_dtype=pl.String)
        )
    )


def _build_events_table(evaluation: Evaluation, path: str) -> pl.DataFrame:
    scored = evaluation.scored
    events = read_events(path, evaluation.config.data)
    alerts = list_alerts(scored)
    results = match_events(events, scored.source, scored.predictions, scored.alert_codes, alerts)
    table = pl.DataFrame(
        [result._asdict() for result in results],
        schema_overrides={"delay": pl.Int64, "p_value": pl.Float64},
    )
    return table if any(events.entities) else table.drop("entity")
