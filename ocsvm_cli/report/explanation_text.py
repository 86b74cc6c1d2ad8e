"""The sentences and the table of `ocsvm explain`."""

import numpy as np

from ocsvm_cli.formatting import format_count
from ocsvm_cli.reasons.feature_units import (
    count_distinguishing_digits,
    format_amount,
    format_number,
)
from ocsvm_cli.report.run_view import RunView
from ocsvm_cli.report.summary_text import format_date
from ocsvm_cli.storage.schema.explanation import Explanation, FeatureExplanation
from ocsvm_cli.storage.scores_frame import RESERVED_COLUMNS

FEATURE_HEADINGS = ("feature", "value", "nearest normal", "median", "percentile", "contribution")
MAX_LISTED_VALUES, MAX_DIGITS = 12, 8


def describe_outcome(explanation: Explanation) -> str:
    """Return which row this is, and whether it is flagged."""
    record = explanation.record
    name = f"Row {record['row']}"
    if labels := [str(record[key]) for key in ("entity", "date") if record.get(key) is not None]:
        name = f"{', '.join(map(format_date, labels))} (row {record['row']})"
    outcome = (
        "not scored" if record["flag"] is None else "flagged" if record["flag"] else "not flagged"
    )
    return f"{name} is {outcome}."


def describe_explanation(explanation: Explanation, run: RunView) -> list[str]:
    """Return the sentences that follow the outcome: the reason, the evidence and the context."""
    record, row_noun, sentences = explanation.record, run.row_noun, []
    if record["reason"]:
        sentences.append(f"Reason: {record['reason']}.")
    if record["flag"] is None:
        sentences.append(_describe_unscored_row(explanation, run))
    else:
        rows = format_count(explanation.n_scored, f"scored {row_noun}")
        rank = f"Its score, {float(record['score'] or 0):.4g}, ranks {explanation.rank:,} of {rows}"
        sentences.append(f"{rank}. {_describe_test(explanation)}")
    if episode := explanation.episode:
        start, end, peak = (run.format_time(episode[key]) for key in ("start", "end", "peak"))
        rows = format_count(int(episode["flagged_days"] or 0), f"flagged {row_noun}")
        sentences.append(
            f"Episode: {start} to {end}, {rows}, with its peak on {peak}."
            if start != end
            else "No other flag is close in time."
        )
    if kind := record.get("alert"):
        sentences.append(f"An alert of the kind {kind} is open at this row.")
    sentences += [
        f"Known event: {event.get('name') or format_date(str(event['start']))}."
        for event in explanation.events
    ]
    if not run.has_dates and record.get("input_row", record["row"]) != record["row"]:
        sentences.append(f"It is row {record['input_row']} of the input file, counted from 0.")
    identifiers = {key: value for key, value in record.items() if key not in RESERVED_COLUMNS}
    if inputs := list((identifiers | explanation.values).items()):
        listed = [f"{name}={_format_input(value)}" for name, value in inputs[:MAX_LISTED_VALUES]]
        sentences.append(
            f"Input: {', '.join(listed)}{', …' if inputs[MAX_LISTED_VALUES:] else '.'}"
        )
    return sentences


def describe_comparison_rows(run: RunView) -> str:
    """Return the name of the rows that the percentiles and quantiles describe."""
    return "the recent past" if run.is_time_series else "the training rows"


def format_feature_row(feature: FeatureExplanation) -> list[str]:
    """Return the cells of `feature` under `FEATURE_HEADINGS`."""
    quantiles, percentile = feature.training_quantiles, ""
    if feature.percentile is not None:
        frequency = f"{format_amount(feature.percentile, '%')} of rows"
        percentile = f"{feature.percentile:.1f}" if quantiles else frequency
    return [
        feature.quantity,
        format_value(feature.value, feature) or "missing",
        format_value(feature.nearest_normal, feature),
        format_value(quantiles[len(quantiles) // 2], feature) if quantiles else "",
        percentile,
        f"{feature.contribution:.0%}",
    ]


def format_value(value: float | str | None, feature: FeatureExplanation) -> str:
    """Return `value` in the unit of `feature`, with the digits that its reason has."""
    if not isinstance(value, float):
        return value or ""
    digits = 0
    if isinstance(feature.value, float) and isinstance(feature.nearest_normal, float):
        digits = count_distinguishing_digits(feature.value, feature.nearest_normal)
    return format_amount(value, feature.unit, min(digits, MAX_DIGITS), signed=feature.is_change)


def _describe_unscored_row(explanation: Explanation, run: RunView) -> str:
    record = explanation.record
    if explanation.values and all(value is None for value in explanation.values.values()):
        return "All its values are missing."
    if run.has_entities and not record.get("entity"):
        return "Its entity is missing, so no model applies to it."
    if not explanation.n_scored:
        owner = "of this entity" if run.has_entities else "of this run"
        return f"No row {owner} is scored: it has too few training rows for a model."
    if not run.is_time_series:
        return "A value that its features need is missing."
    rows = run.entity_slices[str(record.get("entity") or "")]
    first_index = rows.start + int(np.isnan(run.scores[rows]).argmin())
    if record["row"] < run.frame["row"][first_index]:
        date = run.format_time(run.time_labels[first_index])
        return f"The rows before {date} only fill the features' windows and train the model."
    return "A value that its features need is missing, or their windows restart after a gap."


def _describe_test(explanation: Explanation) -> str:
    p_value, level = explanation.record["p_value"], explanation.record["level"]
    is_flagged = explanation.record["flag"]
    if p_value is None or level is None:
        return f"It lies {'outside' if is_flagged else 'on or inside'} the boundary."
    p_value, level = float(p_value), float(level)
    digits = min(max(count_distinguishing_digits(p_value, level), 3), MAX_DIGITS)
    relation = "at or below" if p_value <= level else "above"
    return (
        f"Its p-value, the fraction of normal rows that score as high, is {p_value:.{digits}g}: "
        f"{relation} the threshold of {level:.{digits}g}."
    )


def _format_input(value: float | str | None) -> str:
    return (
        "missing" if value is None else value if isinstance(value, str) else format_number(value, 7)
    )
