"""What a view of a series finds wrong with a column, in the column's units."""

from ocsvm_cli.config.features import Feature
from ocsvm_cli.reasons.feature_units import count_distinguishing_digits, format_amount
from ocsvm_cli.timeseries.views.scores import ViewKind

STUCK_RATIO = 0.05
"""Noise below this fraction of its nearest normal value is called absent."""


def convert_level(feature: Feature, window: int) -> tuple[Feature, int]:
    """Return the feature that equals a window mean of `feature` times the returned factor."""
    if window == 1:
        return feature, 1
    kind = "mean" if feature.kind == "value" else feature.kind
    factor = window if kind == "difference" else 1
    return feature.model_copy(update={"kind": kind, "window": window}), factor


def describe_view(column: str, kind: int, window: int, value: float, reference: float) -> str:
    """Return a clause such as "flow has an unusual shape over the last 128 rows"."""
    span = f"over the last {window} rows"
    if kind in (ViewKind.SHAPE, ViewKind.NORMALIZED_SHAPE):
        return f"{column} has an unusual shape {span}"
    digits = count_distinguishing_digits(abs(value), abs(reference))
    size = format_amount(abs(value), "", digits)
    is_signed = window == 1 or kind == ViewKind.CONDITIONAL
    comparison = f"(nearest normal {format_amount(reference, '', digits, signed=is_signed)})"
    direction = "above" if value > 0 else "below"
    if kind == ViewKind.CONDITIONAL:
        mean = f" {span}" if window > 1 else ""
        return f"{column} is {size} {direction} what the other columns imply{mean} {comparison}"
    if window == 1:
        return f"{column} is {size} {direction} its forecast {comparison}"
    if kind == ViewKind.FORECAST_BIAS:
        return f"{column} is mainly {direction} its forecast {span}, off by {size} {comparison}"
    if value <= STUCK_RATIO * reference:
        return f"{column} has almost no noise {span} {comparison}"
    return f"{column} noise {'high' if value > reference else 'low'} at {size} {span} {comparison}"
