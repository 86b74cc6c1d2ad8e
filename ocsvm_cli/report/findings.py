"""What a run found, in sentences that the terminal and the page share."""

import re
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import polars as pl

from ocsvm_cli.formatting import format_count, format_percent, quote_text
from ocsvm_cli.report import summary_text
from ocsvm_cli.report.run_view import RunView
from ocsvm_cli.report.summary_text import format_sweep_value, get_detector_title, strip_group_prefix
lazy from ocsvm_cli.tables.panels import MARKET

KIND_TITLES = {"table": "a table", "prices": "prices", "series": "a time series"}
ALERT_TITLES = {"anomaly": "An anomaly", "shift": "A lasting shift", "no_data": "No data"}
FLAG_TITLES = {1: "flagged", 0: "not flagged", None: "not scored"}
MAX_LISTED_ENTITIES, MAX_LISTED_COLUMNS, MAX_LISTED_ALERTS = 5, 3, 3


class LatestStatus(NamedTuple):
    """The outcome on the last date of a time series."""

    flag: int | None
    date: str
    outcome: str
    details: list[str]

    @property
    def sentence(self) -> str:
        return " ".join([f"Latest, {self.date}: {self.outcome}.", *self.details])


def describe_counts(run: RunView) -> str:
    """Return the headline: how many rows are flagged, and in how many episodes."""
    noun = "row" if run.has_entities else run.row_noun
    text = describe_flag_count(run.data["n_flagged"], run.data["n_scored"], noun)
    if "episodes" in run.tables:
        text += f", in {format_count(run.tables['episodes'].height, 'episode')}"
    return f"{summary_text.capitalize_first(text)}."


def describe_flag_count(flagged_count: int, scored_count: int, noun: str) -> str:
    """Return a clause on how many of the scored rows are flagged."""
    if not scored_count:
        return f"no {noun} is scored"
    rows, verb = format_count(scored_count, noun), "is" if flagged_count == 1 else "are"
    if not flagged_count:
        return f"no flags in {rows}"
    return f"{flagged_count:,} of {rows} {verb} flagged ({flagged_count / scored_count:.1%})"


def describe_context(run: RunView) -> Iterator[str]:
    """Yield the sentences that qualify the headline: the threshold, unscored rows and events."""
    data, threshold, initial_count = run.data, run.summary["threshold"], 0
    if threshold["rule"] == "calibrated" and threshold["fdr"] is None and data["n_scored"]:
        premise = "Data with no anomalies would have"
        if data["scored_on"] == "training":
            premise = "The rows are ranked against each other, so even clean data would have"
        count, rate = threshold["rate"] * data["n_scored"], format_percent(threshold["rate"])
        yield f"{premise} about {count:,.0f} flagged, as threshold.rate is {rate}."
    else:
        yield summary_text.describe_threshold(threshold)
    if data["scored_on"] == "walk_forward":
        initial_count = sum(map(run.count_initial_rows, run.entity_slices))
        if initial_count:
            yield f"The first rows, {initial_count:,} in all, only train the model."
        elif not data["n_scored"]:
            yield "The first rows of a time series only train the model."
    if data["n_scored"] and (unscored_count := data["n_rows"] - data["n_scored"] - initial_count):
        yield f"Another {unscored_count:,} could not be scored."
    if suppressed_count := data.get("n_suppressed"):
        yield f"The alarm budget suppressed {suppressed_count:,} more."
    if (events := run.tables.get("events")) is not None:
        detected = events.filter(pl.col("scored_rows") > 0)["detected"]
        outside_count = events.height - len(detected)
        outside = f", with {outside_count:,} more outside the scored rows" if outside_count else ""
        yield f"Known events detected: {detected.sum():,} of {len(detected):,}{outside}."


def describe_detections(run: RunView) -> list[str]:
    """Return a sentence that counts each detector's hits and false alarms, if there are labels."""
    labels, clauses = run.plots.labels, []
    if labels is None or not (anomaly_count := int((labels == 1).sum())):
        return []
    normal_count = int(((labels == 0) & ~np.isnan(run.scores)).sum())
    for name, metrics in run.summary["metrics"].items():
        hit_count = round((metrics["recall"] or 0) * anomaly_count)
        clause = f"{get_detector_title(name)} found {f'{hit_count:,}' if hit_count else 'none'}"
        if name == "ocsvm":
            anomalies = format_count(anomaly_count, "labelled anomaly", "labelled anomalies")
            clause += f" of the {anomalies}"
        if (rate := metrics.get("false_alarm_rate")) is not None:
            clause += f", with {format_count(round(rate * normal_count), 'false alarm')}"
        clauses.append(clause)
    return [f"The {'; '.join(clauses)}."] if clauses else []


def describe_alerts(run: RunView, entity: str = "") -> list[str]:
    """Return a sentence that counts the alerts, then one for each of the first open ones."""
    if not (run.is_time_series and "alerts" in run.summary):
        return []
    alerts = [span.row for span in run.list_spans("alerts", entity)]
    open_alerts = [alert for alert in alerts if alert["status"] == "open"]
    count = len(open_alerts)
    text = f"{count:,} alerts are open" if count > 1 else f"{count or 'No'} alert is open"
    if ended_count := len(alerts) - count:
        text += f"; {ended_count:,} earlier {'has' if ended_count == 1 else 'have'} ended"
    sentences = [f"{text}."]
    for alert in open_alerts[:MAX_LISTED_ALERTS]:
        owner = f" in {alert['entity']}" if alert.get("entity") else ""
        start = run.format_time(alert["start"])
        cause = f": {alert['reason'].rstrip('.')}" if alert["reason"] else ""
        sentences.append(f"{ALERT_TITLES[alert['kind']]}{owner} since {start}{cause}.")
    return sentences


def describe_causes(run: RunView) -> list[str]:
    """Return a sentence on the columns that reasons most often name first, if there are several."""
    counts = [(name, count) for name, count in run.plots.reason_counts.items() if count]
    if len(counts) < 2:
        return []
    top, total = counts[:MAX_LISTED_COLUMNS], sum(run.plots.reason_counts.values())
    fractions = ", ".join(f"{quote_text(name)} ({count / total:.0%})" for name, count in top)
    return [f"The reasons most often begin with {fractions}."]


def describe_sweeps(run: RunView) -> Iterator[str]:
    """Yield a sentence for each sweep: its best setting or, without labels, its flag counts."""
    for name, sweep in run.summary["sweeps"].items():
        table, params = run.tables[f"sweep_{name}"].filter(status="ok"), sweep["params"]
        settings = format_count(table.height, "setting")
        if (selection := run.tables.get(f"selection_{name}")) is not None:
            best = selection.filter("chosen").row(0, named=True)
            values = (f"{strip_group_prefix(p)} = {format_sweep_value(best[p])}" for p in params)
            sentence = f"Of {settings}, {', '.join(values)} is best on half of the labelled rows"
            if best["test_auc"] is not None:
                sentence += f", and has an AUC of {best['test_auc']:.4f} on the other half"
            yield f"{sentence}."
        elif counts := table["n_flagged"].drop_nulls().to_list():
            extent = f"between {min(counts):,.0f} and {max(counts):,.0f} rows"
            yield f"With {settings} of {' and '.join(params)}, {extent} are flagged."


def describe_data(run: RunView) -> str:
    """Return the source, the kind of data in force and the period covered."""
    kind, source = KIND_TITLES[run.data["kind"]], run.data["source"]
    subject = "Read" if source in run.summary["title"] else f"Source: {source}, read"
    rows = format_count(run.data["n_rows"], run.row_noun)
    if run.has_entities:
        entities = format_count(run.frame["entity"].n_unique(), "entity", "entities")
        rows = f"{format_count(run.data['n_rows'], 'row')} of {entities}"
    text = f"{subject} as {kind}: {rows}"
    if run.has_dates and run.frame.height:
        first, last = map(run.format_time, run.period)
        text += f" from {first} to {last}"
    return f"{text}."


def find_latest_status(run: RunView) -> LatestStatus | None:
    """Return the status of the last date, or None if the rows are no time series."""
    if not (run.is_time_series and run.frame.height):
        return None
    if not run.has_entities:
        return find_series_status(run, "")
    if "latest" not in run.tables:
        return None
    date = run.format_time(run.period[1])
    return find_entities_status(run.tables["latest"], date, len(run.entity_slices))


def find_series_status(run: RunView, entity: str) -> LatestStatus:
    """Return the status of the last row of `entity`."""
    index, episodes = run.entity_slices[entity].stop - 1, run.list_spans("episodes", entity)
    latest, details = run.frame.row(index, named=True), []
    episode, flag = episodes[-1].row if episodes else None, latest["flag"]
    if flag and latest["reason"]:
        details.append(f"{latest['reason']}.")
    if episode and not flag:
        details.append(f"The last flag was on {run.format_time(episode['end'])}.")
    elif episode and episode["flagged_days"] > 1:
        rows = format_count(episode["flagged_days"], f"flagged {run.row_noun}")
        details.append(f"This episode has {rows} since {run.format_time(episode['start'])}.")
    return LatestStatus(flag, run.format_time(run.time_labels[index]), FLAG_TITLES[flag], details)


def find_entities_status(rows: pl.DataFrame, date: str, entity_count: int) -> LatestStatus:
    """Return the status of the entities' latest `rows`. A panel's market comes first."""
    latest = rows.drop_nulls("score")
    if not latest.height:
        return LatestStatus(None, date, FLAG_TITLES[None], [])
    flagged = latest.filter(flag=1)
    outcome = f"{flagged.height:,} of {format_count(latest.height, 'entity', 'entities')} flagged"
    details = [f"{name}: {reason}." for name, reason in flagged["entity", "reason"].rows()]
    if MARKET in rows["entity"]:
        names = latest.remove(entity=MARKET)
        count = f"{names['flag'].sum():,} of {format_count(names.height, 'name')}"
        flag, last_date = rows.filter(entity=MARKET)["flag", "date"].row(0)
        outcome = f"the market is {FLAG_TITLES[flag]}, and {count} moved on their own"
        details = [
            re.sub("^the ", "The ", f"{reason}.") if day == last_date else f"On {day}, {reason}."
            for day, reason in flagged["date", "reason"].rows()
        ]
    if details[MAX_LISTED_ENTITIES:]:
        details[MAX_LISTED_ENTITIES:] = [f"And {len(details) - MAX_LISTED_ENTITIES:,} more."]
    if unscored_count := entity_count - latest.height:
        entities = format_count(unscored_count, "entity", "entities")
        details.append(f"No score on that date: {entities}.")
    return LatestStatus(min(flagged.height, 1), date, outcome, details)
