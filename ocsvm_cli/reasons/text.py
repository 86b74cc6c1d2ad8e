"""The text of the `reason` column, in the units of the user's columns."""

import math

import numpy as np
import polars as pl

from ocsvm_cli.arrays import Ints
from ocsvm_cli.config.features import Feature
from ocsvm_cli.formatting import quote_text
from ocsvm_cli.reasons.feature_units import (
    count_distinguishing_digits,
    format_amount,
    format_basis,
    format_subject,
    get_quantity,
)
from ocsvm_cli.reasons.views import convert_level, describe_view
from ocsvm_cli.tables.categories import Levels
from ocsvm_cli.tables.panels import PRICE
from ocsvm_cli.timeseries.views.scores import ViewKind, ViewScores
lazy from ocsvm_cli.pipeline import ScoringResult

NEGLIGIBLE_VALUE = 1e-6
"""A reference value below this, and below this fraction of the row's value, is shown as 0."""


def format_reasons(scored: ScoringResult) -> pl.Series:
    """Return the reason of each flagged row of `scored`, and null for the other rows."""
    scores, flagged = scored.predictions.scores, np.flatnonzero(scored.predictions.flag)
    reasons: list[str | None] = [None] * len(scores)
    if (panel := scored.pipeline.panel) and len(flagged):
        ticker_indices, days = panel.locate_rows(scored.source)
    resembling = _find_resembling_rows(scored, flagged)
    for row in flagged.tolist():
        clauses = [panel.describe_move(ticker_indices[row], days[row])] if panel else []
        clauses += [
            describe_top_feature(scored, row, rank)
            for rank, index in enumerate(scores.top_features[row].tolist())
            if index >= len(clauses)  # in a panel, that clause has described the return
        ]
        clauses += ["resembles a confirmed anomaly"] * (row in resembling)
        reasons[row] = "; ".join(clauses) or None
    return pl.Series(reasons, dtype=pl.String)


def _find_resembling_rows(scored: ScoringResult, indices: Ints) -> set[int]:
    """Return those of the row `indices` that resemble a confirmed anomaly of their entity."""
    found, entities = set(), scored.features.entities
    for name, member in scored.pipeline.members.items() if scored.pipeline.kind == "table" else ():
        if (confirmed := member.model.confirmed) is not None:
            rows = (
                indices if name is None or entities is None else indices[entities[indices] == name]
            )
            mask = confirmed.find_resembling(member.model.imputer.fill(scored.rows[rows]))
            found.update(rows[mask].tolist())
    return found


def describe_top_feature(scored: ScoringResult, row: int, rank: int) -> str:
    """Return the clause of the reason of `row` for its top feature of this `rank`."""
    scores, cell = scored.predictions.scores, (row, rank)
    index, reference = int(scores.top_features[cell]), float(scores.reference_values[cell])
    if not isinstance(scores, ViewScores) or (kind := int(scores.top_kinds[cell])) == ViewKind.ROW:
        return describe_deviation(scored, row, index, reference)
    feature, window = scored.pipeline.feature_specs[index], int(scores.top_windows[cell])
    value = float(scores.top_values[cell])
    if kind != ViewKind.LEVEL:
        return describe_view(feature.column[0], kind, window, value, reference)
    feature, factor = convert_level(feature, window)
    return describe_number(feature, factor * value, factor * reference)


def describe_deviation(scored: ScoringResult, row: int, index: int, reference: float) -> str:
    """Return how feature `index` of `row` differs from `reference`, its nearest normal value."""
    feature, value = scored.pipeline.feature_specs[index], float(scored.rows[row, index])
    if scored.pipeline.panel and index and feature.column == (PRICE,):
        feature = feature.model_copy(update={"column": ("its",), "name": f"its {feature.name}"})
    if math.isnan(value):
        return f"{format_subject(feature)} missing"
    entities = scored.features.entities
    member = scored.pipeline.get_member(None if entities is None else entities[row])
    if (levels := member.levels.get(str(feature.name))) is not None:
        scored_levels = scored.features.levels.get(str(feature.name), {})
        return _describe_category(feature, value, reference, levels, scored_levels)
    if (prices := _read_prices(scored, row, feature)) and min(prices) <= 0:
        previous, current = prices
        change = f"{'fell' if current < previous else 'rose'} from {previous:.6g} to {current:.6g}"
        return f"{format_subject(feature)} {change}{format_basis(feature)}"
    return describe_number(feature, *restore_values(scored, row, index, reference))


def restore_values(
    scored: ScoringResult, row: int, index: int, reference: float
) -> tuple[float, float]:
    """Return feature `index` of `row` and its `reference`, with any damping of a return undone.

    A `price_return` is scaled down after a break in trading and near a price of zero. A return
    from or to a price that is not positive has no logarithm, so it is NaN.
    """
    value = float(scored.rows[row, index])
    if not (prices := _read_prices(scored, row, scored.pipeline.feature_specs[index])):
        return value, reference
    log_return = math.log(prices[1] / prices[0]) if min(prices) > 0 else math.nan
    return log_return, reference * log_return / value if value and min(prices) > 0 else reference


def _read_prices(scored: ScoringResult, row: int, feature: Feature) -> tuple[float, float] | None:
    """Return the previous and the current price of a return, if both are known."""
    if (previous_prices := scored.previous_prices.get(str(feature.name))) is None:
        return None
    prices = float(previous_prices[row]), float(scored.source.columns[feature.column[0]][row])
    return prices if math.isfinite(sum(prices)) else None


def describe_number(feature: Feature, value: float, reference: float) -> str:
    """Return a clause such as "VIX high at 75.5 (nearest normal 22.4)"."""
    quantity, subject = get_quantity(feature), format_subject(feature)
    if math.isinf(value):
        return f"{subject} is {'' if value > 0 else 'negative '}infinity"
    value, reference = quantity.convert(value), quantity.convert(reference)
    if abs(reference) <= NEGLIGIBLE_VALUE * min(abs(value), 1):
        reference = 0.0
    digits = count_distinguishing_digits(value, reference)
    amount, normal_amount = (
        format_amount(number, quantity.unit, digits, signed=quantity.is_change)
        for number in (value, reference)
    )
    basis, comparison = format_basis(feature), f"(nearest normal {normal_amount})"
    if feature.kind == "std" and value == 0:
        return f"{subject} is 0 {comparison}"
    if not quantity.is_change:
        direction = "high " if value > reference else "low " if value < reference else ""
        bound = " or less" if math.isclose(value, quantity.floor) else ""
        return f"{subject} {direction}at {amount}{basis}{bound} {comparison}"
    is_smaller = value * reference > 0 and abs(value) < abs(reference)
    size = ("only " if is_smaller else "") + amount.lstrip("+-")
    if feature.kind == "seasonal":
        change = f"is {size} {'above' if value > 0 else 'below'}" if value else "is at"
    else:
        change = f"{'rose' if value > 0 else 'fell'} {size}" if value else "unchanged"
    return f"{subject} {change}{basis} {comparison}"


def _describe_category(
    feature: Feature, code: float, reference: float, training_levels: Levels, scored_levels: Levels
) -> str:
    level = quote_text(scored_levels.get(code) or training_levels.get(code, "?"))
    text = f"{feature.name} is {level}{'' if code in training_levels else ', unseen in training'}"
    if reference == code or reference not in training_levels:
        return text
    return f"{text} (nearest normal {quote_text(training_levels[reference])})"
