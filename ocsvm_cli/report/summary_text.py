"""Titles and sentences about a fit, shared by the terminal and the page."""

import re
from collections.abc import Sequence
from pathlib import PurePath

from ocsvm_cli.formatting import format_count, format_list, format_percent
lazy from ocsvm_cli.storage.schema.summary import FitSummary, ThresholdSummary
lazy from ocsvm_cli.storage.table_output import format_cell

PATH = re.compile(r"(?<![\w.])(?:\.\.|[A-Za-z]:)?(?:[/\\][^\s/\\]+){2,}")
DETECTOR_TITLES = {
    "ocsvm": "One-Class SVM",
    "ocsvm_exact": "One-Class SVM at its optimum",
    "mahalanobis": "Mahalanobis",
    "robust_mahalanobis": "Robust Mahalanobis",
    "lof": "LOF",
    "knn": "5th neighbour",
    "isolation_forest": "Isolation Forest",
}
TABLE_TITLES = {
    "alerts": "Alerts",
    "metrics": "Metrics",
    "metrics_by_kind": "Metrics for each kind of anomaly, against the normal rows",
    "repeats": "Metrics for each seed",
    "repeats_summary": "Means over seeds, with 95% intervals",
    "solvers": "This solver beside the optimum",
    "alarms_by_year": "Flags by year",
    "episodes": "Episodes, most abnormal first",
    "events": "Known events",
    "latest": "Entities on the latest date, most abnormal first",
    "entities": "All entities",
    "nu_property": "The ν property",
    "margins": "Margins by kind of row",
    "trace": "The solver's trace",
    "fits": "Every fit",
    "top_anomalies": "The top anomalies",
    "benchmark_summary": "Means over data sets and seeds",
    "benchmark_pairs": "Pairwise tests",
    "benchmark": "Failed trials",
}


def get_detector_title(key: str) -> str:
    """Return the display name of a built-in detector; any other `key` is its own title."""
    return DETECTOR_TITLES.get(key, key)


def get_table_title(name: str) -> str:
    """Return the title of `tables/NAME.csv`."""
    kind, _, sweep = name.partition("_")
    if kind == "selection":
        return f"Best of the {sweep} sweep: chosen on half of the labels, reported on the rest"
    if kind == "sweep":
        return f"Sweep of {sweep}"
    return TABLE_TITLES.get(name, name.replace("_", " ").capitalize())


def describe_threshold(threshold: ThresholdSummary) -> str:
    """Return one sentence on the rule that turns scores into flags."""
    if threshold["rule"] == "boundary":
        return "Every row outside the model's boundary is flagged; threshold.rate does not apply."
    if threshold["fdr"] is not None:
        rate = format_percent(threshold["fdr"])
        return f"The threshold is set so that about {rate} of the flags, at most, are false alarms."
    rate = format_percent(threshold["rate"])
    if threshold.get("adaptive"):
        return f"The threshold adapts, to flag about {rate} of all rows in the long run."
    return f"The threshold is set to flag about {rate} of normal rows (threshold.rate)."


def describe_features(names: Sequence[str], limit: int = 10) -> str:
    """Return one sentence that lists the features of a model."""
    return f"The model uses {format_count(len(names), 'feature')}: {format_list(names, limit)}."


def describe_certificate(fit: FitSummary) -> str:
    """Return one sentence on convergence, with the certificate's values."""
    accuracy = f"duality gap {fit['duality_gap']:.1e}, KKT violation {fit['kkt_violation']:.1e}"
    values = f"objective {fit['objective']:.8f}, ρ {fit['rho']:.6g}, {accuracy}"
    if not fit["converged"]:
        return (
            f"Not converged: the {fit['solver']} solver stopped before its tolerance, in the final "
            f"fit or in another that the results depend on. The final fit has {values}."
        )
    outcome = "Converged, and certified"
    if fit["kernel"] in ("poly", "sigmoid", "precomputed"):
        outcome = "Converged to a certified stationary point"
        outcome += " (the optimum, unless model.coef0 is negative)" * (fit["kernel"] == "poly")
    if fit["n_fits"] > 1:
        return f"{outcome}, in each of the {fit['n_fits']:,} fits. The last has {values}."
    return f"{outcome}: {values}."


def format_date(value: object) -> str:
    """Return `value` as text, with a space in place of the T of an ISO 8601 date and time."""
    return re.sub(r"^(\d{4}-\d\d-\d\d)T", r"\1 ", str(value))


def capitalize_first(text: str) -> str:
    """Return `text` with a capital first letter; `str.capitalize` would lower the others."""
    return text[0].upper() + text[1:]


def format_sweep_value(value: object) -> str:
    """Return a cell of a sweep's table, with each path reduced to its file name."""
    return PATH.sub(lambda match: PurePath(match[0]).name, format_cell(value))


def strip_group_prefix(key: str) -> str:
    """Return a config key without the long prefix of the generator's groups."""
    return key.removeprefix("synthetic.groups.")
