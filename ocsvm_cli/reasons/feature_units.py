"""Converting feature values, such as log returns, back to the units of the user's columns."""

import math
import re
from collections.abc import Callable
from functools import lru_cache
from typing import NamedTuple

from ocsvm_cli.config.features import Feature
from ocsvm_cli.features.formulas import MIN_VOLUME_RATIO, resolve_window
from ocsvm_cli.features.prices import MIN_VOLATILITY, MIN_VOLATILITY_RATIO

MAX_EXPONENT = 700.0
"""`math.exp` overflows a little above this."""
MAX_FIXED_POINT = 1e15
FLOAT64_DIGITS = 17


class Quantity(NamedTuple):
    """What a kind of feature measures, in the user's units."""

    subject: str
    """A template of `column`, `span` ("20-day"), `trimmed` and `name`."""
    convert: Callable[[float], float] = float
    """From a feature value to the user's unit; increasing, so comparisons keep their direction."""
    unit: str = ""
    is_change: bool = False
    """Whether the value is a signed difference: from an earlier row, or a seasonal median."""
    basis: str = ""
    """The words after the amount, as in "2× its 20-day level": a template of `span`."""
    floor: float = -math.inf
    """Lower values are clipped to this, in the user's unit."""
    kind: str = ""


def _compute_ratio(logarithm: float) -> float:
    return math.exp(min(logarithm, MAX_EXPONENT))


def _compute_percent_volatility(logarithm: float) -> float:
    """Return 0 for the floor that stands for a constant price."""
    volatility = _compute_ratio(logarithm)
    return 0.0 if math.isclose(volatility, MIN_VOLATILITY) else 100 * volatility


def _compute_percent_change(log_return: float) -> float:
    return 100 * math.expm1(min(log_return, MAX_EXPONENT))


def _compute_percent_range(log_log_ratio: float) -> float:
    return _compute_percent_change(_compute_ratio(log_log_ratio))


UNCONVERTED = Quantity("{name}")
RETURN = Quantity("{column}", _compute_percent_change, "%", is_change=True)
VOLATILITY = Quantity("{column} {span} {trimmed}volatility", _compute_percent_volatility, "%")
RELATIVE_VOLUME = Quantity("{column}", _compute_ratio, "×", basis=" its {span} level")
QUANTITIES: dict[str, Quantity] = {
    "log": Quantity("{column}", _compute_ratio),
    "range": Quantity("{column} range", _compute_percent_range, "%"),
    "return": RETURN,
    "price_return": RETURN,
    "price_move": RETURN,
    "difference": Quantity("{column}", is_change=True),
    "mean": Quantity("{column} {span} {trimmed}mean"),
    "seasonal": Quantity("{column}", is_change=True),
    "std": Quantity("{column} {span} {trimmed}standard deviation"),
    "volatility": VOLATILITY,
    "robust_volatility": VOLATILITY,
    "volatility_rise": Quantity(
        "{column} {span} volatility",
        _compute_ratio,
        "×",
        basis=" its usual level",
        floor=MIN_VOLATILITY_RATIO,
    ),
    "volume": RELATIVE_VOLUME,
    "surge": RELATIVE_VOLUME._replace(floor=1.0),
    "volume_spike": RELATIVE_VOLUME._replace(basis=" its {span} maximum", floor=MIN_VOLUME_RATIO),
}
"""By feature kind. Any other kind is described by the feature's name, in its column's units."""


@lru_cache(maxsize=4096)
def get_quantity(feature: Feature) -> Quantity:
    """Return the quantity that `feature` measures, with its templates filled in."""
    quantity = QUANTITIES.get(feature.kind, UNCONVERTED)
    name, column, window = str(feature.name), "/".join(feature.column), resolve_window(feature)
    row_noun = match[1] if (match := re.search(rf" {window}-([a-z]+) ", name)) else "row"
    trimmed = "trimmed " if feature.trim or feature.kind == "robust_volatility" else ""
    span = f"{window}-{row_noun}"
    subject = quantity.subject.format(column=column, span=span, trimmed=trimmed, name=name)
    if quantity is not UNCONVERTED and column not in name:  # the user has named the feature
        subject = f"{name}: {subject}"
    basis = quantity.basis.format(span=span)
    if feature.kind == "seasonal":
        mean = f", as {'an' if window == 8 else 'a'} {span} {trimmed}mean"
        basis = f" its time-of-{feature.period} median{mean if window > 1 else ''}"
    elif quantity.is_change and window > 1:
        basis = f" in {window} {row_noun}s"
    return quantity._replace(subject=subject, basis=basis, kind=feature.kind)


def format_quantity(feature: Feature) -> str:
    """Return a heading for the numbers of `feature`, such as "Close change in 5 days"."""
    quantity = get_quantity(feature)
    relation = " change" if quantity.is_change else " against" if quantity.basis else ""
    relation = " minus" if feature.kind == "seasonal" else relation
    return quantity.subject + relation + quantity.basis


def count_distinguishing_digits(value: float, reference: float) -> int:
    """Return the significant digits that reach the first digit of the numbers' difference."""
    if not 0 < (difference := abs(value - reference)) < math.inf:
        return 1
    # A difference of exactly one last digit can round away: 101.5 and 102.5 both give 102.
    last_exponent = math.ceil(math.log10(difference)) - 1
    first_exponent = math.floor(math.log10(max(abs(value), abs(reference))))
    return min(1 + first_exponent - last_exponent, FLOAT64_DIGITS)


def format_number(value: float, digits: int = 3) -> str:
    """Return `value` with `digits` significant digits, but never round its integer part."""
    if 10**digits - 0.5 <= abs(value) < MAX_FIXED_POINT:
        return f"{value:.0f}"
    return f"{value + 0.0:.{digits}g}"  # adding zero drops the sign of −0


def format_amount(value: float, unit: str, min_digits: int = 0, *, signed: bool = False) -> str:
    """Return `value` with its `unit` and, if `signed`, with a plus sign where it is positive."""
    # A percentage under 10 gets two digits, so that it has one decimal as 12.0% has.
    text = format_number(value, max(min_digits, 2 if unit == "%" and abs(value) < 10 else 3))
    if unit == "%" and 0 < abs(value) < 100 and text.lstrip("-").isdigit():
        text += ".0"
    return f"+{text}{unit}" if signed and value > 0 else text + unit
