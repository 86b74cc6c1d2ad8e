"""The tables of a run."""

from collections.abc import Mapping, Sequence

import numpy as np
import polars as pl

from ocsvm_cli.arrays import Bools, Texts
from ocsvm_cli.experiment.evaluation import Evaluation
from ocsvm_cli.experiment.series_tables import build_series_tables
from ocsvm_cli.experiment.table_metrics import compute_table_metrics
from ocsvm_cli.experiment.trials.svm_trial import summarize_fit
from ocsvm_cli.metrics import Metrics
from ocsvm_cli.model.fitting import FitRecord
from ocsvm_cli.pipeline import TrainingResult
from ocsvm_cli.storage.scores_frame import select_top_rows

MAX_KINDS = 50
MAX_LISTED_ANOMALIES = 100


def build_run_tables(evaluation: Evaluation, scores: pl.DataFrame) -> dict[str, pl.DataFrame]:
    """Return the alerts and the non-empty tables of a run. `scores` is scores.csv."""
    trained, kinds = evaluation.trained, _get_row_kinds(evaluation)
    described = scores if kinds is None else scores.with_columns(kind=kinds)
    tables = {"top_anomalies": select_top_rows(described)}
    if metrics := compute_metrics_by_kind(evaluation):
        tables["metrics"] = _build_metrics_table(evaluation, metrics)
        tables["margins"] = _build_margins_table(
            described.with_columns(label=evaluation.scored.features.labels)
        )
    tables |= build_series_tables(evaluation, scores)
    if evaluation.optimum is not None:
        tables["solvers"] = _create_frame(
            [
                {"solver": each.pipeline.settings.solver.name, **summarize_fit(each)}
                for each in (trained, evaluation.optimum[0])
            ]
        ).drop("nu", "gamma", "n_rows", "slack")
    fit = trained.reported_fit
    if fit.training.weights is None:
        tables["nu_property"] = _build_nu_property_table(trained.fits[-1].record)
    tables["trace"] = _create_frame([point._asdict() for point in fit.result.trace])
    if len(trained.fits) > 1:
        tables["fits"] = _build_fits_table(trained)
    return {name: table for name, table in tables.items() if table.height or name == "alerts"}


def _get_row_kinds(evaluation: Evaluation) -> Texts | None:
    features = evaluation.scored.features
    if features.groups is not None or features.labels is None:
        return features.groups
    return np.select([features.labels == 1, features.labels == 0], ["anomaly", "normal"], "")


def compute_metrics_by_kind(evaluation: Evaluation) -> dict[str | None, dict[str, Metrics]]:
    """Under None, over all rows. One kind of anomaly is compared with the normal rows alone."""
    labels, groups = evaluation.scored.features.labels, evaluation.scored.features.groups
    if labels is None:
        return {}
    subsets: dict[str | None, Bools | None] = {None: None}
    kinds = [] if groups is None else list(dict.fromkeys(groups[labels == 1].tolist()))
    if len(kinds) <= MAX_KINDS:
        subsets |= {kind: (labels == 0) | (groups == kind) for kind in kinds}
    return {
        kind: {
            name: compute_table_metrics(evaluation.scored.source, predictions, mask)
            for name, predictions in evaluation.detectors.items()
        }
        for kind, mask in subsets.items()
    }


def _create_frame(rows: Sequence[Mapping[str, object]]) -> pl.DataFrame:
    return pl.DataFrame(rows, infer_schema_length=None)


def _build_metrics_table(
    evaluation: Evaluation, metrics: dict[str | None, dict[str, Metrics]]
) -> pl.DataFrame:
    features = evaluation.scored.features
    rows = []
    for kind in metrics if len(metrics) > 2 else [None]:
        k = int(np.sum((features.labels == 1) & (kind is None or features.groups == kind)))
        for name, values in metrics[kind].items():
            hits = values["precision_at_k"] and round(k * values["precision_at_k"], 6)
            keys = {"detector": name, "kind": "all" if kind is None else kind}
            rows.append(keys | values | {"hits_in_top_k": hits, "k": k})
    return _create_frame(rows)


def _build_margins_table(scores: pl.DataFrame) -> pl.DataFrame:
    """The normal rows in two rows; then each anomaly, or if they are many, each kind's median."""
    scores = scores.drop_nulls("score")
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
        medians = (
            anomalies.group_by("kind", maintain_order=True)
            .agg(pl.median("margin", "score"))
            .head(MAX_KINDS)
        )
        listed = medians.with_columns(which=pl.lit("median"))
    return _create_frame(rows + listed.select("kind", "which", "margin", "score").to_dicts())


def _build_nu_property_table(fit: FitRecord) -> pl.DataFrame:
    """With equal weights, at most νn multipliers are at their bound, and at least νn non-zero."""
    bound = fit.nu * fit.n_rows
    holds = fit.n_bound - 1e-9 <= bound <= fit.n_support + 1e-9
    counts = {"n_outside": fit.n_outside, "n_bound": fit.n_bound, "nu_times_n": bound}
    return _create_frame([counts | {"n_support": fit.n_support, "rho": fit.rho, "holds": holds}])


def _build_fits_table(trained: TrainingResult) -> pl.DataFrame:
    fits = sorted(trained.fits, key=lambda fit: fit.entity or "")
    origins = {
        "entity": [fit.entity for fit in fits],
        "trained_until": [fit.trained_until for fit in fits],
    }
    columns = [pl.Series(name, texts, pl.String) for name, texts in origins.items() if any(texts)]
    return _create_frame([vars(fit.record) for fit in fits]).select(
        *columns, "nu", "gamma", "n_rows", pl.exclude("nu", "gamma", "n_rows")
    )
