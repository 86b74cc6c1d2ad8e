"""The contents of summary.json."""

from typing import Any, NotRequired, TypedDict, cast

from ocsvm_cli.config.threshold import ThresholdConfig
from ocsvm_cli.metrics import Metrics


class DataSummary(TypedDict):
    source: str
    features: list[str]
    used_features: NotRequired[list[str]]
    """Those of `features` that the last fit selected, if it left some out."""
    n_rows: int
    n_scored: int
    n_flagged: int
    scored_on: str
    dated: bool
    kind: str
    kind_reason: NotRequired[str]
    time_unit: NotRequired[str]
    """The typical spacing of a time series' rows, as in "day" or "5 minutes"."""
    n_entities: NotRequired[int]
    """The entities that have a model."""
    last_row_numbers: NotRequired[dict[str, int]]
    """Without dates, the number by which alerts name each entity's last row; "" without any."""
    n_suppressed: NotRequired[int]
    """The alarms that `threshold.adaptive` suppressed."""


class FitSummary(TypedDict):
    """The hyperparameters and the certificate of the last fit."""

    nu: float
    gamma: float
    n_rows: int
    objective: float
    rho: float
    slack: float
    n_support: int
    n_bound: int
    n_outside: int
    kkt_violation: float
    duality_gap: float
    converged: bool
    solver: str
    kernel: str
    n_fits: int


class ThresholdSummary(TypedDict):
    rule: str
    rate: float
    fdr: float | None
    adaptive: NotRequired[bool]


class SweepSummary(TypedDict):
    params: list[str]
    failed: int


class TrainingSummary(TypedDict):
    """What `ocsvm fit --json` prints."""

    fit: FitSummary
    threshold: ThresholdSummary
    notes: list[str]
    groups: NotRequired[list[str]]
    """Those of `notes` that name training rows which lie apart from the others."""
    choices: list[str]
    warnings: dict[str, str]


class RunSummary(TrainingSummary):
    title: str
    description: str | None
    data: DataSummary
    metrics: dict[str, Metrics]
    """By detector."""
    metrics_by_kind: dict[str, dict[str, Metrics]]
    sweeps: dict[str, SweepSummary]
    alerts: NotRequired[list[dict[str, Any]]]
    """The open ones, as in alerts.csv."""
    tables: list[str]


def summarize_threshold(threshold: ThresholdConfig) -> ThresholdSummary:
    return cast(ThresholdSummary, threshold.model_dump())
