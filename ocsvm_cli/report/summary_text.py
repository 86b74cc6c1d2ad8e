"""Titles and sentences about a fit, shared by the terminal and the page."""

import re
from pathlib import PurePath

from ocsvm_cli.formatting import format_percent
from ocsvm_cli.storage.schema.summary import FitSummary, ThresholdSummary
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
    "metrics": "Metrics",
    "repeats": "Metrics for each seed",
    "repeats_summary": "Means over seeds, with 95% intervals",
    "solvers": "This solver beside the optimum",
    "alarms_by_year": "Alarms by year",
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
    rate = format_percent(threshold["rate"])
    if threshold["rule"] == "boundary":
        return (
            f"Rule: boundary. Every row outside it is flagged; the rate, {rate}, is not enforced."
        )
    if threshold["fdr"] is not None:
        return f"Rule: calibrated, at a false-discovery rate of {format_percent(threshold['fdr'])}."
    if threshold.get("adaptive"):
        return f"Rule: calibrated, with an alarm budget of {rate}."
    return f"Rule: calibrated, at a false-alarm rate of {rate}."


def describe_certificate(fit: FitSummary, *, brief: bool = False) -> str:
    """Return one sentence on convergence; with `brief`, without the certificate's values."""
    accuracy = f"duality gap {fit['duality_gap']:.1e}, KKT violation {fit['kkt_violation']:.1e}"
    values = f"objective {fit['objective']:.8f}, ρ {fit['rho']:.6g}, {accuracy}"
    if not fit["converged"]:
        return (
            f"Not converged: the {fit['solver']} solver stopped before its tolerance, in the final "
            f"fit or in another that the results depend on. The final fit has {values}."
        )
    if fit["n_fits"] > 1:
        outcome = f"Each of the {fit['n_fits']:,} fits converged, and is certified."
        return outcome if brief else f"{outcome} The last has {values}."
    outcome = "Converged, and certified"
    if fit["kernel"] in ("sigmoid", "precomputed"):
        outcome = "Converged to a certified stationary point"
    return f"{outcome}." if brief else f"{outcome}: {values}."


def format_date(text: str) -> str:
    """Return an ISO 8601 date and time with a space in place of the T."""
    return re.sub(r"^(\d{4}-\d\d-\d\d)T", r"\1 ", text)


def format_sweep_value(value: object) -> str:
    """Return a cell of a sweep's table, with each path reduced to its file name."""
    return PATH.sub(lambda match: PurePath(match[0]).name, format_cell(value))


def strip_group_prefix(key: str) -> str:
    """Return a config key without the long prefix of the generator's groups."""
    return key.removeprefix("synthetic.groups.")
