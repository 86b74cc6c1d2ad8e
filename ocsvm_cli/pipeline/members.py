"""A pipeline: the settings that all entities share, and the model of each."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, cast

from ocsvm_cli.config.data import DataConfig
from ocsvm_cli.config.features import Feature
from ocsvm_cli.config.model import FitConfig
from ocsvm_cli.features.timing import CLOCK
from ocsvm_cli.model.model import FittedModel
from ocsvm_cli.progress import Progress
from ocsvm_cli.tables.schema import Schema
from ocsvm_cli.tables.table import Levels, Table
lazy from ocsvm_cli.markets.panel import Panel
lazy from ocsvm_cli.pipeline.panels import PanelModel
lazy from ocsvm_cli.pipeline.results import ScoringOptions, ScoringResult
lazy from ocsvm_cli.pipeline.series import SeriesModel


@dataclass(frozen=True, eq=False)
class Member(ABC):
    """The model of one entity, or of all rows: a `TableModel`, `SeriesModel` or `PanelModel`."""

    converged: bool
    fingerprint: int
    """A hash of the training rows, in any order."""
    levels: dict[str, Levels]
    """The training levels of each categorical feature, by feature name."""

    if TYPE_CHECKING:  # a field of a table, and a property of a series

        @property
        def model(self) -> FittedModel: ...

    @abstractmethod
    def score_table(
        self, pipeline: Pipeline, table: Table, options: ScoringOptions, progress: Progress
    ) -> ScoringResult:
        """Score `table` under the settings of `pipeline`, which has no other member."""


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
    """By entity. Without entities there is one member, under None; a panel's is under `MARKET`."""
    blank_time: int | None = None
    """If the last input ended with rows without values, their latest time in microseconds."""

    @property
    def names(self) -> list[str]:
        """The feature names, without the clock that a series may have as its last."""
        return [str(feature.name) for feature in self.feature_specs if feature.name != CLOCK]

    def list_used_names(self) -> list[str]:
        """Return `names`; of a series with views, only the signal that each column has now."""
        member = next(iter(self.series.values()), None)
        if member is None or not (views := member.history.walk.scorer.views):
            return self.names
        signals = views.ensemble.signals.get_column_features() if views.ensemble else ()
        return [n for i, n in enumerate(self.names) if i in signals or n in member.levels]

    @property
    def entities(self) -> list[str]:
        names = [name for name in self.members if name is not None]
        return names + sorted(self.panel.tickers) if names and self.panel else names

    @property
    def is_time_series(self) -> bool:
        return self.kind != "table"

    @property
    def is_dated(self) -> bool:
        """Whether this is a time series whose rows have dates."""
        return any(member.history.is_dated for member in self.series.values())

    @property
    def converged(self) -> bool:
        return all(member.converged for member in self.members.values())

    @property
    def member(self) -> Member:
        """The first member, which without entities is the only one."""
        return next(iter(self.members.values()))

    @property
    def series(self) -> dict[str | None, SeriesModel]:
        """The members of a time series; none for a table."""
        return cast(dict[str | None, SeriesModel], self.members) if self.is_time_series else {}

    @property
    def panel(self) -> Panel[FittedModel] | None:
        """With `data.tickers=market`, the prices and the model of all tickers."""
        is_panel = self.kind == "prices" and isinstance(self.member, PanelModel)
        return cast(PanelModel, self.member).panel if is_panel else None

    def get_member(self, entity: str | None) -> Member:
        """Return the member that scores the rows of `entity`."""
        return self.members.get(entity) or self.member

    def select_entity(self, entity: str | None) -> Pipeline:
        """Return the pipeline without entities that scores the rows of `entity`."""
        return self.replace_member(self.get_member(entity))

    def replace_member(self, member: Member) -> Pipeline:
        """Return these settings with `member` alone."""
        return replace(self, members={None: member})
