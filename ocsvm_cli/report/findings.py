"""What a run found, in sentences that the terminal and the page share."""

from dataclasses import dataclass
from typing import Literal

import numpy as np
import polars as pl

from ocsvm_cli.formatting import format_count
from ocsvm_cli.report.run_view import RunView
from ocsvm_cli.report.summary_text import (
    format_date,
    format_sweep_value,
    get_detector_title,
    strip_group_prefix,
)

KIND_TITLES = {"table": "a table", "prices": "prices", "series": "a time series"}
MAX_LISTED_ENTITIES, MAX_LISTED_COLUMNS = 5, 3


@dataclass(frozen=True)
class LatestStatus:
    """The outcome on the last date of a time series."""

    state: Literal["flagged", "normal", "unscored"]
    date: str
    outcome: str
    details: list[str]

    @property
    def sentence(self) -> str:
        return " ".join([f"Latest, {self.date}: {self.outcome}.", *self.details])


def describe_counts(run: RunView) -> str:
    """Return the headline: how many rows are flagged, and in how many episodes."""
    flagged_count, scored_count = run.data["n_flagged"], run.data["n_scored"]
    noun = "row" if run.has_entities else run.row_noun
    if not scored_count:
        return f"None of the {format_count(run.data['n_rows'], noun)} is scored."
    rows = format_count(scored_count, noun)
    verb = "is" if flagged_count == 1 else "are"
    text = f"{flagged_count:,} of {rows} {verb} flagged ({flagged_count / scored_count:.1%})"
    if "episodes" in run.tables:
        text += f", in {format_count(run.tables['episodes'].height, 'episode')}"
    return f"{text}."


def describe_context(run: RunView) -> list[str]:
    """Return the sentences that qualify the headline: chance, unscored rows, events and labels."""
    data, threshold, sentences = run.data, run.summary["threshold"], []
    if threshold["rule"] == "calibrated" and threshold["fdr"] is None and data["n_scored"]:
        if data["scored_on"] == "training":
            premise = "The rows are ranked against each other, so even clean data would have"
        else:
            premise = "Data with no anomalies would have"
        sentences.append(f"{premise} about {threshold['rate'] * data['n_scored']:,.0f} flagged.")
    if initial_count := _count_initial_rows(run):
        sentences.append(f"The first {initial_count:,} only train the model.")
    if not data["n_scored"] and data["scored_on"] == "walk_forward":
        sentences.append("The first rows of a time series only train the model.")
    elif data["n_scored"] and (unscored_count := data["n_rows"] - data["n_scored"] - initial_count):
        sentences.append(f"Another {unscored_count:,} could not be scored.")
    if suppressed_count := data.get("n_suppressed"):
        sentences.append(f"The alarm budget suppressed {suppressed_count:,} more.")
    if "events" in run.tables:
        sentences.append(_describe_events(run.tables["events"]))
    aucs = [
        f"{get_detector_title(name)} {metrics['auc']:.4f}"
        for name, metrics in run.summary["metrics"].items()
        if metrics["auc"] is not None
    ]
    return [*sentences, *([f"AUC against the labels: {', '.join(aucs)}."] if aucs else [])]


def describe_causes(run: RunView) -> list[str]:
    """Return a sentence on the columns that reasons most often name first, if there are several."""
    counts = run.plots.reason_counts
    if len(counts) < 2 or not (total := sum(counts.values())):
        return []
    fractions = [f"{name} ({count / total:.0%})" for name, count in counts.items() if count]
    return [f"Named first in the reasons: {', '.join(fractions[:MAX_LISTED_COLUMNS])}."]


def describe_selections(run: RunView) -> list[str]:
    """Return a sentence on the best setting of each sweep that has labels."""
    sentences = []
    for name, sweep in run.summary["sweeps"].items():
        table = run.tables.get(f"selection_{name}")
        for row in [] if table is None else table.filter("chosen").head(1).iter_rows(named=True):
            setting = ", ".join(
                f"{strip_group_prefix(key)} = {format_sweep_value(row[key])}"
                for key in sweep["params"]
            )
            auc = (
                "" if row["test_auc"] is None else f", with a held-out AUC of {row['test_auc']:.4f}"
            )
            sentences.append(f"{setting} is best of those tried{auc}.")
    return sentences


def describe_data(run: RunView) -> str:
    """Return the source, the kind of data in force and the period covered."""
    kind = KIND_TITLES[run.data["kind"]]
    source = run.data["source"]
    subject = "Read" if source in run.summary["title"] else f"Source: {source}, read"
    rows = format_count(run.data["n_rows"], run.row_noun)
    if run.has_entities:
        entities = format_entity_count(run.frame["entity"].n_unique())
        rows = f"{format_count(run.data['n_rows'], 'row')} of {entities}"
    text = f"{subject} as {kind}: {rows}"
    if run.is_time_series and run.frame.height:
        first, last = (format_date(str(date)) for date in _find_date_range(run))
        text += f" from {first} to {last}"
    return f"{text}."


def format_entity_count(count: int) -> str:
    """Return "1 entity" or "N entities"."""
    return f"{count:,} {'entity' if count == 1 else 'entities'}"


def find_latest_status(run: RunView) -> LatestStatus | None:
    """Return the status of the last date, or None if the rows are no time series."""
    if not (run.is_time_series and run.frame.height):
        return None
    return _find_entities_status(run) if run.has_entities else _find_series_status(run)


def sort_episodes(run: RunView) -> pl.DataFrame:
    """Return the episodes by falling peak score."""
    return run.tables["episodes"].sort("score", descending=True, maintain_order=True)


def _describe_events(events: pl.DataFrame) -> str:
    detected = events.filter(pl.col("scored_rows") > 0)["detected"]
    text = f"Known events detected: {detected.sum():,} of {len(detected):,}"
    if unscored_count := events.height - len(detected):
        text += f", with {unscored_count:,} more outside the scored rows"
    return f"{text}."


def _count_initial_rows(run: RunView) -> int:
    """Return the number of rows before each entity's first score, in a walk forward."""
    if run.data["scored_on"] != "walk_forward":
        return 0
    return sum(int(np.isnan(run.scores[rows]).argmin()) for rows in run.entity_slices.values())


def _find_date_range(run: RunView) -> tuple[str, str]:
    ends = [index for rows in run.entity_slices.values() for index in (rows.start, rows.stop - 1)]
    dates = run.frame["date"].gather(ends).to_list()
    return min(dates), max(dates)


def _find_series_status(run: RunView) -> LatestStatus:
    latest, details = run.frame.row(-1, named=True), []
    date = format_date(latest["date"])
    episode = run.tables["episodes"].row(-1, named=True) if "episodes" in run.tables else None
    if run.flags[-1]:
        details += [f"{latest['reason']}."] if latest["reason"] else []
        if episode and episode["flagged_days"] > 1:
            rows = format_count(episode["flagged_days"], f"flagged {run.row_noun}")
            details.append(f"This episode began on {format_date(episode['start'])}: {rows} so far.")
        return LatestStatus("flagged", date, "flagged", details)
    if episode:
        details.append(f"The last flag was on {format_date(episode['end'])}.")
    if latest["score"] is None:
        return LatestStatus("unscored", date, "not scored", details)
    return LatestStatus("normal", date, "not flagged", details)


def _find_entities_status(run: RunView) -> LatestStatus:
    date = _find_date_range(run)[1]
    latest = run.tables["latest"].drop_nulls("score")
    flagged = latest.filter(flag=1)["entity"]
    details = []
    if len(flagged):
        names, other_count = flagged.head(MAX_LISTED_ENTITIES), len(flagged) - MAX_LISTED_ENTITIES
        others = f" and {other_count:,} more" if other_count > 0 else ""
        details.append(f"Flagged: {', '.join(names)}{others}.")
    scored_count = latest.height
    if unscored_count := len(run.entity_slices) - scored_count:
        details.append(f"No score on that date: {format_entity_count(unscored_count)}.")
    outcome = f"{len(flagged):,} of {format_entity_count(scored_count)} flagged"
    if not scored_count:
        return LatestStatus("unscored", format_date(date), "not scored", details)
    return LatestStatus(
        "flagged" if len(flagged) else "normal", format_date(date), outcome, details
    )
