"""The sentences and the table of `ocsvm explain`."""

from collections.abc import Iterator

from ocsvm_cli.formatting import format_count
from ocsvm_cli.reasons import feature_units as units
from ocsvm_cli.report.findings import FLAG_TITLES
from ocsvm_cli.report.run_view import RunView
from ocsvm_cli.report.summary_text import format_date
from ocsvm_cli.storage.schema.explanation import Explanation, FeatureExplanation
from ocsvm_cli.storage.schema.scores import RESERVED_COLUMNS

FEATURE_HEADINGS = ("feature", "value", "nearest normal", "median", "percentile", "contribution")
MAX_LISTED_VALUES, MAX_DIGITS = 12, 8


def describe_outcome(explanation: Explanation) -> str:
    """Return which row this is, and whether it is flagged."""
    record = explanation.record
    labels = [format_date(record[key]) for key in ("entity", "date") if record.get(key)]
    name = f"{', '.join(labels)} (row {record['row']})" if labels else f"Row {record['row']}"
    return f"{name} is {FLAG_TITLES[record['flag']]}."


def describe_explanation(explanation: Explanation, run: RunView) -> Iterator[str]:
    """Yield the sentences that follow the outcome: the reason, the evidence and the context."""
    record = explanation.record
    if record["reason"]:
        yield f"Reason: {record['reason']}."
    if record["flag"] is None:
        yield _describe_unscored_row(explanation, run)
    else:
        rows = format_count(explanation.n_scored, f"scored {run.row_noun}")
        rank = f"Its score, {record['score']:.4g}, ranks {explanation.rank:,} of {rows}."
        yield f"{rank} {_describe_test(record['flag'], record['p_value'], record['level'])}"
    if (episode := explanation.episode) and episode["start"] == episode["end"]:
        yield "No other flag is close in time."
    elif episode:
        start, end, peak = (run.format_time(episode[key]) for key in ("start", "end", "peak"))
        rows = format_count(episode["flagged_days"], f"flagged {run.row_noun}")
        yield f"Episode: {start} to {end}, {rows}, with its peak on {peak}."
    if kind := record.get("alert"):
        yield f"An alert of the kind {kind} is open at this row."
    for event in explanation.events:
        yield f"Known event: {event.get('name') or format_date(event['start'])}."
    if not run.has_dates and record.get("input_row", record["row"]) != record["row"]:
        yield f"It is row {record['input_row']} of the input file, counted from 0."
    identifiers = {key: value for key, value in record.items() if key not in RESERVED_COLUMNS}
    if inputs := list((identifiers | explanation.values).items()):
        listed = [f"{name}={_format_input(value)}" for name, value in inputs[:MAX_LISTED_VALUES]]
        yield f"Input: {', '.join(listed)}{', …' if inputs[MAX_LISTED_VALUES:] else '.'}"


def describe_comparison_rows(run: RunView) -> str:
    """Return the name of the rows that the percentiles and quantiles describe."""
    return "the recent past" if run.is_time_series else "the training rows"


def format_feature_row(feature: FeatureExplanation) -> list[str]:
    """Return the cells of `feature` under `FEATURE_HEADINGS`."""
    quantiles, percentile = feature.training_quantiles, ""
    if feature.percentile is not None:
        frequency = f"{units.format_amount(feature.percentile, '%')} of rows"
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
        digits = units.count_distinguishing_digits(feature.value, feature.nearest_normal)
    digits = min(digits, MAX_DIGITS)
    return units.format_amount(value, feature.unit, digits, signed=feature.is_change)


def _describe_unscored_row(explanation: Explanation, run: RunView) -> str:
    entity = explanation.record.get("entity") or ""
    if explanation.values and all(value is None for value in explanation.values.values()):
        return "All its values are missing."
    if run.has_entities and not entity:
        return "Its entity is missing, so no model applies to it."
    if not explanation.n_scored:
        owner = "of this entity" if run.has_entities else "of this run"
        return f"No row {owner} is scored: it has too few training rows for a model."
    if not run.is_time_series:
        return "A value that its features need is missing."
    first_index = run.entity_slices[entity].start + run.count_initial_rows(entity)
    if explanation.record["row"] < run.frame["row"][first_index]:
        date = run.format_time(run.time_labels[first_index])
        return f"The rows before {date} only fill the features' windows and train the model."
    return "A value that its features need is missing, or their windows restart after a gap."


def _describe_test(flag: int, p_value: float | None, level: float | None) -> str:
    if p_value is None or level is None:
        return f"It lies {'outside' if flag else 'on or inside'} the boundary."
    digits = min(max(units.count_distinguishing_digits(p_value, level), 3), MAX_DIGITS)
    relation = "at or below" if p_value <= level else "above"
    return (
        f"Its p-value, the fraction of normal rows that score as high, is {p_value:.{digits}g}: "
        f"{relation} the threshold of {level:.{digits}g}."
    )


def _format_input(value: float | str | None) -> str:
    if value is None:
        return "missing"
    return value if isinstance(value, str) else units.format_number(value, 7)
