"""A pipeline: the settings that all entities share, and the model of each."""

from dataclasses import dataclass, replace

from ocsvm_cli.config.data import DataConfig
from ocsvm_cli.config.features import Feature
from ocsvm_cli.config.model import FitConfig
from ocsvm_cli.features.timing import CLOCK
from ocsvm_cli.markets.panel import Panel
from ocsvm_cli.model.model import FittedModel
from ocsvm_cli.tables.categories import Levels
from ocsvm_cli.tables.panels import MARKET
from ocsvm_cli.tables.schema import Schema
from ocsvm_cli.timeseries.alerts.state import AlertState
from ocsvm_cli.timeseries.history import History


@dataclass(frozen=True, eq=False)
class _Member:
    converged: bool
    fingerprint: int
    """A hash of the training rows, in any order."""
    levels: dict[str, Levels]
    """The training levels of each categorical feature, by feature name."""


@dataclass(frozen=True, eq=False)
class TableModel(_Member):
    """The fit of independent rows."""

    model: FittedModel


@dataclass(frozen=True, eq=False)
class SeriesModel(_Member):
    """The state of one time series."""

    history: History[FittedModel]
    alerts: AlertState | None = None
    """None only until `pipeline.alerts` has followed the training rows."""

    @property
    def model(self) -> FittedModel:
        """The latest fit of the walk forward."""
        return self.history.walk.scorer.model


type Member = TableModel | SeriesModel


@dataclass(frozen=True, eq=False)
class Pipeline:
    """All that a model file holds."""

    settings: FitConfig
    data: DataConfig
    """How the training file was read, without its paths and its reporting period."""
    input_schema: Schema
    feature_specs: tuple[Feature, ...]
    kind: str
    """`table`, `prices` or `series`."""
    members: dict[str | None, Member]
    """By entity. Without entities there is one member, under None."""
    panel: Panel[FittedModel] | None = None
    """With `data.tickers=market`, the model of all tickers. The only member is the market."""
    blank_time: int | None = None
    """If the last input ended with rows without values, their latest time in microseconds."""

    @property
    def names(self) -> list[str]:
        """The feature names, without the clock that a series may have as its last."""
        return [str(feature.name) for feature in self.feature_specs if feature.name != CLOCK]

    def list_used_names(self) -> list[str]:
        """Return `names`; of a series with views, only the signal that each column has now."""
        member = next(iter(self.members.values()))
        if not isinstance(member, SeriesModel) or not (views := member.history.walk.scorer.views):
            return self.names
        signals = views.ensemble.signals.get_column_features() if views.ensemble else ()
        return [n for i, n in enumerate(self.names) if i in signals or n in member.levels]

    @property
    def entities(self) -> list[str]:
        names = [name for name in self.members if name is not None]
        return names + sorted(self.panel.tickers) if self.panel and names else names

    @property
    def is_time_series(self) -> bool:
        return self.kind != "table"

    @property
    def is_dated(self) -> bool:
        """Whether this is a time series whose rows have dates."""
        member = next(iter(self.members.values()))
        return isinstance(member, SeriesModel) and member.history.is_dated

    @property
    def converged(self) -> bool:
        return all(member.converged for member in self.members.values())

    @property
    def member(self) -> Member:
        """The only member of a pipeline without entities."""
        return self.members[None]

    def get_member(self, entity: str | None) -> Member:
        """Return the member that scores the rows of `entity`."""
        return self.members[None if None in self.members else MARKET if self.panel else entity]

    def select_entity(self, entity: str | None) -> Pipeline:
        """Return the pipeline without entities that scores the rows of `entity`."""
        return self.replace_member(self.get_member(entity))

    def replace_member(self, member: Member) -> Pipeline:
        """Return these settings with `member` alone."""
        return replace(self, members={None: member})
