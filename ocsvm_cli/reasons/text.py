"""The text of the `reason` column, in the units of the user's columns."""

import math

import numpy as np
import polars as pl

from ocsvm_cli.arrays import Floats, Ints
from ocsvm_cli.config.features import Feature
from ocsvm_cli.formatting import quote_text
from ocsvm_cli.reasons.feature_units import (
    FLOAT64_DIGITS,
    MAX_FIXED_POINT,
    Quantity,
    count_distinguishing_digits,
    format_amount,
    get_quantity,
)
lazy from ocsvm_cli.pipeline import ScoringResult
lazy from ocsvm_cli.reasons.views import convert_level, describe_view
lazy from ocsvm_cli.tables.panels import PRICE
lazy from ocsvm_cli.timeseries.views.scores import ViewKind, ViewScores

NEGLIGIBLE_VALUE = 1e-6
"""A reference value below this, and below this fraction of the row's value, is shown as 0."""
FORMAT_SPECS = np.array([".0f", *(f".{n}g" for n in range(1, FLOAT64_DIGITS + 1))], object)
"""By the count of significant digits. 0 is for a number with more digits before its point."""


def format_reasons(scored: ScoringResult) -> pl.Series:
    """Return the reason of each flagged row of `scored`, and null for the other rows."""
    scores, flagged = scored.predictions.scores, np.flatnonzero(scored.predictions.flag)
    column = pl.Series([None], dtype=pl.String).new_from_index(0, len(scores))
    if not len(flagged):
        return column
    clauses: dict[int, list[str]] = {row: [] for row in flagged.tolist()}
    if panel := scored.pipeline.panel:
        ticker_indices, days = panel.locate_rows(scored.source)
        clauses = {row: [panel.describe_move(ticker_indices[row], days[row])] for row in clauses}
    for rank, indices in enumerate(scores.top_features[flagged].T):
        # In a panel, the first clause has described feature 0, the return.
        for index in np.unique(indices[indices >= bool(panel)]).tolist():
            rows = flagged[indices == index]
            for row, clause in zip(rows.tolist(), _describe_rows(scored, rows, rank), strict=True):
                clauses[row].append(clause)
    for row in _find_resembling_rows(scored, flagged):
        clauses[row].append("resembles a confirmed anomaly")
    return column.scatter(flagged, ["; ".join(each) or None for each in clauses.values()])


def _describe_rows(scored: ScoringResult, rows: Ints, rank: int) -> list[str]:
    """Return the clauses of `rows`, whose top features of this `rank` are the same."""
    scores, pipeline = scored.predictions.scores, scored.pipeline
    feature = pipeline.feature_specs[index := scores.top_features[rows[0], rank]]
    is_category = feature.name in next(iter(pipeline.members.values())).levels
    if pipeline.is_time_series or feature.kind != "value" or is_category:
        return [describe_top_feature(scored, row, rank) for row in rows.tolist()]
    values, references = scored.rows[rows, index], scores.reference_values[rows, rank]
    return describe_values(get_quantity(feature), values, references)


def _find_resembling_rows(scored: ScoringResult, indices: Ints) -> set[int]:
    """Return those of the row `indices` that resemble a confirmed anomaly of their entity."""
    found, entities = set(), scored.source.entities
    for name, member in scored.pipeline.members.items() if scored.pipeline.kind == "table" else ():
        if (confirmed := member.model.confirmed) is not None:
            rows = (
                indices if name is None or entities is None else indices[entities[indices] == name]
            )
            mask = confirmed.find_resembling(member.model.imputer.fill_missing(scored.rows[rows]))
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
    return describe_number(get_quantity(feature), factor * value, factor * reference)


def describe_deviation(scored: ScoringResult, row: int, index: int, reference: float) -> str:
    """Return how feature `index` of `row` differs from `reference`, its nearest normal value."""
    feature, value = scored.pipeline.feature_specs[index], float(scored.rows[row, index])
    if scored.pipeline.panel and index and feature.column == (PRICE,):
        feature = feature.model_copy(update={"column": ("its",), "name": f"its {feature.name}"})
    quantity, entities = get_quantity(feature), scored.source.entities
    if math.isnan(value):
        return describe_number(quantity, value, reference)
    member = scored.pipeline.get_member(None if entities is None else entities[row])
    if (levels := member.levels.get(name := str(feature.name))) is not None:
        scored_levels = scored.source.levels.get(feature.column[0], {})
        level = quote_text(scored_levels.get(value) or levels.get(value, "?"))
        text = f"{name} is {level}{'' if value in levels else ', unseen in training'}"
        if reference == value or reference not in levels:
            return text
        return f"{text} (nearest normal {quote_text(levels[reference])})"
    if (prices := _read_prices(scored, row, feature)) and min(prices) <= 0:
        previous, current = prices
        change = f"{'fell' if current < previous else 'rose'} from {previous:.6g} to {current:.6g}"
        return f"{quantity.subject} {change}{quantity.basis}"
    return describe_number(quantity, *restore_values(scored, row, index, reference))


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


def describe_number(quantity: Quantity, value: float, reference: float) -> str:
    """Return a clause such as "VIX high at 75.5 (nearest normal 22.4)"."""
    subject, convert, unit, is_change, basis, floor, kind = quantity
    if math.isnan(value):
        return f"{subject} missing"
    if math.isinf(value):
        return f"{subject} is {'' if value > 0 else 'negative '}infinity"
    value, reference = convert(value), convert(reference)
    if abs(reference) <= NEGLIGIBLE_VALUE * min(abs(value), 1):
        reference = 0.0
    digits = count_distinguishing_digits(value, reference)
    amount = format_amount(value, unit, digits)
    comparison = f"(nearest normal {format_amount(reference, unit, digits, signed=is_change)})"
    if kind == "std" and value == 0:
        return f"{subject} is 0 {comparison}"
    if not is_change:
        direction = "high " if value > reference else "low " if value < reference else ""
        bound = " or less" if math.isclose(value, floor) else ""
        return f"{subject} {direction}at {amount}{basis}{bound} {comparison}"
    is_smaller = value * reference > 0 and abs(value) < abs(reference)
    size = ("only " if is_smaller else "") + amount.lstrip("-")
    if kind == "seasonal":
        change = f"is {size} {'above' if value > 0 else 'below'}" if value else "is at"
    else:
        change = f"{'rose' if value > 0 else 'fell'} {size}" if value else "unchanged"
    return f"{subject} {change}{basis} {comparison}"


def describe_values(quantity: Quantity, values: Floats, references: Floats) -> list[str]:
    """Return `describe_number` of each pair of a column's own values, in a third of its time."""
    sizes = np.abs([values, references])
    with np.errstate(all="ignore"):
        last_exponents = np.ceil(np.log10(np.abs(values - references))) - 1
        digits = (1 + np.floor(np.log10(sizes.max(axis=0))) - last_exponents).clip(3)
    is_ordinary = (digits <= FLOAT64_DIGITS) & (sizes.max(axis=0) < MAX_FIXED_POINT)
    is_ordinary &= (references == 0) | (sizes[1] > NEGLIGIBLE_VALUE)
    digits = np.where(is_ordinary, digits, 0).astype(np.intp)
    specs = FORMAT_SPECS[np.where(sizes < 10**digits - 0.5, digits, 0)].tolist()
    pairs = (np.array([values, references]) + 0.0).tolist()  # adding zero drops the sign of −0
    high, low = f"{quantity.subject} high at ", f"{quantity.subject} low at "
    return [
        f"{high if x > normal else low}{x:{spec}} (nearest normal {normal:{normal_spec}})"
        if is_bulk
        else describe_number(quantity, x, normal)
        for x, normal, spec, normal_spec, is_bulk in zip(*pairs, *specs, is_ordinary, strict=True)
    ]
