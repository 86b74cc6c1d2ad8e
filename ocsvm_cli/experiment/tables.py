"""The tables of a run."""

import numpy as np
import polars as pl

from ocsvm_cli.arrays import Texts
from ocsvm_cli.experiment.evaluation import MAX_KINDS, Evaluation, flatten_record, summarize_fit
from ocsvm_cli.model.fitting import FitRecord
from ocsvm_cli.pipeline import TrainingResult
from ocsvm_cli.pipeline.alerts import list_alerts
from ocsvm_cli.storage.scores_frame import build_alerts_frame, select_latest_rows, select_top_rows
from ocsvm_cli.tables.table import Table
lazy from ocsvm_cli.tables.events import read_events
lazy from ocsvm_cli.timeseries.episodes import MAX_EPISODE_BREAK
lazy from ocsvm_cli.timeseries.events import match_events

MAX_LISTED_ANOMALIES = 100


def build_run_tables(evaluation: Evaluation, scores: pl.DataFrame) -> dict[str, pl.DataFrame]:
    """Return the alerts and the non-empty tables of a run. `scores` is scores.csv."""
    scored, pipeline = evaluation.scored, evaluation.scored.pipeline
    table, kinds = scored.source, _get_row_kinds(scored.source)
    described = scores if kinds is None else scores.with_columns(kind=kinds)
    tables = {"top_anomalies": select_top_rows(described)}
    if table.labels is not None:
        tables["metrics"] = _build_metrics_table(evaluation)
        tables["margins"] = _build_margins_table(described.with_columns(label=table.labels))
    # A dated model scores rows without dates independently of each other.
    is_walked = table.dates is not None or (table.is_ordered and not pipeline.is_dated)
    if pipeline.is_time_series and is_walked:
        tables["alerts"] = build_alerts_frame(list_alerts(scored), pipeline)
        tables["episodes"] = _build_episodes_table(scores)
    if pipeline.is_time_series and table.dates is not None:
        tables["alarms_by_year"] = _build_alarms_table(evaluation, scores)
        if pipeline.entities:
            latest = select_latest_rows(scores, pipeline)
            tables["latest"] = latest.drop("margin", "level", "smoothed_score")
    if pipeline.entities:
        tables["entities"] = _build_entities_table(evaluation, scores)
    if evaluation.config.data.events is not None:
        tables["events"] = _build_events_table(evaluation, evaluation.config.data.events)
    if evaluation.trained is not None:
        tables |= _build_fit_tables(evaluation.trained, evaluation.exact_fit)
    return {name: each for name, each in tables.items() if each.height or name == "alerts"}


def _get_row_kinds(table: Table) -> Texts | None:
    if table.groups is not None or table.labels is None:
        return table.groups
    return np.select([table.labels == 1, table.labels == 0], ["anomaly", "normal"], "")


def _build_metrics_table(evaluation: Evaluation) -> pl.DataFrame:
    table, metrics = evaluation.scored.source, evaluation.metrics
    kinds = list(metrics) if len(metrics) > 2 else [None]  # one kind would repeat the total
    rows = []
    for kind in kinds:
        k = int(np.sum((table.labels == 1) & (kind is None or table.groups == kind)))
        for name, values in metrics[kind].items():
            hits = values["precision_at_k"] and round(k * values["precision_at_k"], 6)
            keys = {"detector": name, "kind": "all" if kind is None else kind}
            rows.append(keys | values | {"hits_in_top_k": hits, "k": k})
    return pl.DataFrame(rows, infer_schema_length=None)


def _build_margins_table(scores: pl.DataFrame) -> pl.DataFrame:
    """The normal rows in two rows; then each anomaly, or if they are many, each kind's median."""
    scores = scores.select("row", "kind", "label", "margin", "score").drop_nulls("score")
    normal, anomalies = (scores.filter(pl.col("label") == label) for label in (0, 1))
    rows: list[dict[str, object]] = [
        {
            "kind": "normal",
            "which": which,
            "margin": normal["margin"].quantile(quantile, "linear"),
            "score": normal["score"].quantile(1 - quantile, "linear"),
        }
        for which, quantile in (("median", 0.5), ("10th percentile", 0.1))
    ]
    if anomalies.height <= MAX_LISTED_ANOMALIES:
        listed = anomalies.with_columns(which=pl.format("row {}", "row"))
    else:
        by_kind = anomalies.group_by("kind", maintain_order=True)
        listed = by_kind.agg(pl.median("margin", "score"), which=pl.lit("median")).head(MAX_KINDS)
    return pl.DataFrame(rows + listed.select("kind", "which", "margin", "score").to_dicts())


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
    flags = {name: detections.flag for name, detections in evaluation.detectors.items()}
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
    scored, trained = evaluation.scored, evaluation.trained
    causes = scored.skipped_entities | (trained.skipped_entities if trained else {})
    causes |= dict.fromkeys(scored.source.empty_entities, "It has no values.")
    statuses = {name: f"skipped: {cause}" for name, cause in causes.items()}
    without_rows = pl.DataFrame({"entity": scored.source.empty_entities}, {"entity": pl.String})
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


def _build_fit_tables(
    trained: TrainingResult, exact_fit: TrainingResult | None
) -> dict[str, pl.DataFrame]:
    tables = {}
    if exact_fit is not None:
        rows = [
            {"solver": each.pipeline.settings.solver.name} | summarize_fit(each)
            for each in (trained, exact_fit)
        ]
        tables["solvers"] = pl.DataFrame(rows).drop("nu", "gamma", "n_rows", "slack")
    if trained.reported_fit.training.weights is None:
        tables["nu_property"] = _build_nu_property_table(trained.fits[-1].record)
    trace = [point._asdict() for point in trained.reported_fit.result.trace]
    tables["trace"] = pl.DataFrame(trace, infer_schema_length=None)
    if len(trained.fits) > 1:
        rows = [
            {"entity": fit.entity, "trained_until": fit.trained_until} | flatten_record(fit.record)
            for fit in sorted(trained.fits, key=lambda fit: fit.entity or "")
        ]
        tables["fits"] = pl.DataFrame(rows, infer_schema_length=None).select(pl.exclude(pl.Null))
    return tables


def _build_nu_property_table(fit: FitRecord) -> pl.DataFrame:
    """With equal weights, at most νn multipliers are at their bound, and at least νn non-zero."""
    bound = fit.nu * fit.n_rows
    holds = fit.n_bound - 1e-9 <= bound <= fit.n_support + 1e-9
    counts = {"n_outside": fit.n_outside, "n_bound": fit.n_bound, "nu_times_n": bound}
    return pl.DataFrame([counts | {"n_support": fit.n_support, "rho": fit.rho, "holds": holds}])
