"""The explanation of one scored row, as `ocsvm explain --json` prints it."""

from dataclasses import dataclass, field
from typing import Any

type Record = dict[str, Any]
"""A row of a stored CSV file, by column."""


@dataclass(frozen=True)
class FeatureExplanation:
    """One feature of the row. Numbers are in the user's units, and None where missing."""

    name: str
    columns: list[str]
    """The input columns that it is derived from."""
    quantity: str
    """What the numbers measure, such as "Close 20-day volatility"."""
    unit: str
    """A percent sign, a multiplication sign for a ratio, or empty for the column's own unit."""
    is_change: bool
    """Whether the numbers are signed changes of the column."""
    value: float | str | None
    """Text for a category, and "inf" or "-inf" for an infinity."""
    nearest_normal: float | str | None
    contribution: float
    """This feature's fraction of the row's distance from the nearest normal values."""
    percentile: float | None
    """The percentage of training rows below `value`, ties counting half. For a category, the
    percentage with this level. A time series uses its last 1,000 to 1,500 rows instead."""
    training_quantiles: list[float] | None
    """At 1%, 25%, 50%, 75% and 99%; None for a category."""
    description: str
    """The feature's clause, as in a reason."""


@dataclass(frozen=True)
class Subsequence:
    """A column's values up to the row, and the most similar earlier run of normal rows."""

    column: str
    values: list[float]
    nearest_normal: list[float]
    rows_earlier: int


@dataclass(frozen=True)
class Explanation:
    """A row's stored results, its context in the run, and its features."""

    record: Record
    """The row of scores.csv. JSON has its columns at the top level."""
    rank: int | None
    """1 for the highest score, among the entity's rows if there are entities."""
    n_scored: int
    episode: Record | None
    events: list[Record]
    """The known events that contain the row."""
    values: Record = field(default_factory=dict)
    """The row's input columns."""
    features: list[FeatureExplanation] = field(default_factory=list)
    """By falling contribution."""
    subsequence: Subsequence | None = None
    """In a series, for the column that the reason names first."""
    warnings: list[str] = field(default_factory=list)
