"""The results of fitting and of scoring."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from ocsvm_cli.arrays import Floats, Ints
from ocsvm_cli.config.data import DataConfig
from ocsvm_cli.config.threshold import ThresholdConfig
from ocsvm_cli.model.fitting import FitRecord, FitResult
from ocsvm_cli.model.scores import Predictions
from ocsvm_cli.model.training_data import TrainingData
from ocsvm_cli.pipeline.members import Pipeline
from ocsvm_cli.tables.table import Table
from ocsvm_cli.timeseries.update import FeatureRows, MergeMode
lazy from ocsvm_cli.timeseries.alerts.alert import EntityAlert, convert_to_times
lazy from ocsvm_cli.timeseries.periods import find_reported_rows


@dataclass(frozen=True)
class ScoringOptions:
    """How the rows of one call are scored."""

    threshold: ThresholdConfig
    reasons: bool = True
    mode: MergeMode = MergeMode.FILE
    features: FeatureRows | None = None
    """Those of rows that continue a series, if they are computed already."""


class LastFit(NamedTuple):
    """The last fit of one member, and its rows."""

    training: TrainingData
    result: FitResult


class RecordedFit(NamedTuple):
    """The certificate of one boundary, and which rows it was fitted on."""

    record: FitRecord
    entity: str | None = None
    trained_until: str | None = None
    """The date of the last row before a refit of a walk forward."""


@dataclass(frozen=True, eq=False)
class ScoringResult:
    """The results of some rows, over all entities."""

    pipeline: Pipeline
    """The state after these rows: a time series has advanced through the new ones."""
    source: Table
    """The rows with their raw columns, and with the notes on reading and scoring them."""
    rows: Floats
    """The feature matrix, shape (row, feature)."""
    predictions: Predictions
    previous_prices: dict[str, Floats] = field(default_factory=dict)
    """By the name of each return feature: the raw price that a row's return starts from."""
    skipped_entities: dict[str, str] = field(default_factory=dict)
    """The cause, for each entity whose rows are unscored."""
    alert_codes: Ints | None = None
    """For each row of a time series, the code in `CODES` of the alert that is open, or 0."""
    finished_alerts: Sequence[EntityAlert] = ()
    """The closed and accepted alerts that touch these rows. `pipeline` has the open ones."""

    def select_period(self, data: DataConfig) -> ScoringResult:
        """Return the rows from `data.start` to `data.end`."""
        if data.start is None and data.end is None:
            return self
        indices = find_reported_rows(self.source, data)
        alerts = self.finished_alerts
        if self.source.dates is not None:
            times = convert_to_times(self.source.dates[indices])
            first, last = int(times.min()), int(times.max())
            alerts = [(e, a) for e, a in alerts if a.start_time <= last and a.end_time >= first]
        return replace(self.select_rows(indices), finished_alerts=alerts)

    def select_rows(self, indices: Ints) -> ScoringResult:
        """Return the results of the rows at `indices`."""
        return replace(
            self,
            rows=self.rows[indices],
            predictions=self.predictions.select_rows(indices),
            source=self.source.select_rows(indices),
            previous_prices={name: each[indices] for name, each in self.previous_prices.items()},
            alert_codes=None if self.alert_codes is None else self.alert_codes[indices],
        )


@dataclass(frozen=True, eq=False)
class TrainingResult:
    """A fitted pipeline, and how it came about."""

    pipeline: Pipeline
    last_fits: dict[str | None, LastFit]
    """By entity, as `pipeline.members`."""
    fits: list[RecordedFit]
    """Each boundary that scored rows. The last one belongs to `reported_fit`."""
    data: DataConfig
    """With the reporting period, which `pipeline.data` omits."""
    kind_reason: str
    notes: tuple[str, ...]
    scored: ScoringResult | None = None
    """The results of the training rows, which fitting a time series computes anyway."""
    skipped_entities: dict[str, str] = field(default_factory=dict)
    """The cause, for each entity without a model."""
    choices: tuple[str, ...] = ()
    """Sentences on the features that were derived and selected."""

    @property
    def reported_fit(self) -> LastFit:
        """The fit that the summary and the figures show: with entities, that of the first one."""
        return next(iter(self.last_fits.values()))

    @property
    def walked(self) -> bool:
        """Whether rows were scored by refits on earlier rows only."""
        return any(each.trained_until for each in self.fits)
