"""The features to derive from a table's columns."""

from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from ocsvm_cli.config.section import Names, Section

FeatureKind = Literal[
    "value",
    "return",
    "volatility",
    "range",
    "volume",
    "surge",
    "difference",
    "log",
    "lag",
    "mean",
    "std",
    "seasonal",
    "price_return",
    "robust_volatility",
    "volume_spike",
    "price_move",
    "volatility_rise",
]
DEFAULT_STATISTIC_WINDOW = 10


class Feature(Section):
    """One feature, derived from a row and the rows before it."""

    kind: FeatureKind = "value"
    """What to compute from the column."""
    column: Names
    """The column to compute it from; for `range`, the high and the low."""
    window: Annotated[int, Field(ge=1, le=10_000)] | None = None
    """How many rows to look back; each kind has its own default."""
    trim: Annotated[int, Field(ge=0)] = 0
    """For `mean`, `std` and `seasonal`: how many lowest and highest values a window leaves out."""
    period: Literal["day", "week", "year"] | None = None
    """The cycle of a `seasonal` feature."""
    name: str | None = None
    """What to call it in reports; by default, a name made from the column and the kind."""
    optional: bool = False
    """Whether a row that lacks this feature is still scored, on its other features."""
    conditional: bool = False
    """In a time series: each fit uses this feature only if its training rows support it."""

    @model_validator(mode="after")
    def _check_parameters(self) -> Self:
        if self.kind == "range" and len(self.column) != 2:
            raise ValueError("a range needs two columns, as in column: [High, Low]")
        if self.kind != "range" and len(self.column) != 1:
            raise ValueError(f"a {self.kind} needs one column; list a feature for each")
        if self.kind in ("value", "log", "range") and self.window is not None:
            raise ValueError(f"a {self.kind} looks at one row, so it takes no window")
        if self.kind in ("volatility", "std") and self.window == 1:
            raise ValueError(f"a {self.kind} needs a window of 2 or more")
        if self.kind in ("robust_volatility", "volatility_rise") and (self.window or 5) < 5:
            raise ValueError(f"a {self.kind} needs a window of 5 or more")
        if (self.kind == "seasonal") != (self.period is not None):
            raise ValueError("kind: seasonal needs period: day, week or year; no other kind does")
        if self.trim and self.kind not in ("mean", "std", "seasonal"):
            raise ValueError(f"trim applies to mean, std and seasonal, not to {self.kind}")
        window = self.window or (1 if self.kind == "seasonal" else DEFAULT_STATISTIC_WINDOW)
        if self.trim and window - 2 * self.trim < (2 if self.kind == "std" else 1):
            raise ValueError(f"trim={self.trim} leaves too few values of window={window}")
        return self
