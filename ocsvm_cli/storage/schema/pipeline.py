"""The stored form of a pipeline. Settings are stored under their public config keys."""

from pydantic import Field, model_validator

from ocsvm_cli.config.data import DataConfig
from ocsvm_cli.config.features import Feature
from ocsvm_cli.config.model import FitConfig
from ocsvm_cli.pipeline.alerts import restore_alert_state
from ocsvm_cli.pipeline.members import Member, Pipeline, SeriesModel, TableModel
from ocsvm_cli.storage.schema.alerts import AlertStateRecord
from ocsvm_cli.storage.schema.history import HistoryRecord
from ocsvm_cli.storage.schema.model import ModelRecord
from ocsvm_cli.storage.schema.panel import PanelRecord
from ocsvm_cli.storage.schema.record import Record
from ocsvm_cli.tables.schema import Schema


class MemberRecord(Record):
    """The fit of one entity, or of a whole table."""

    name: str | None
    model: ModelRecord
    converged: bool
    fingerprint: int
    history: HistoryRecord | None = None
    alerts: AlertStateRecord | None = None
    levels: dict[str, dict[float, str]]

    def build_member(self, feature_count: int) -> Member:
        model = self.model.build_model(feature_count)
        shared = self.converged, self.fingerprint, self.levels
        if self.history is None:
            return TableModel(*shared, model)
        history = self.history.build_history(model, feature_count)
        return SeriesModel(*shared, history, self.alerts.build_state() if self.alerts else None)


class PipelineRecord(Record):
    settings: FitConfig
    data: DataConfig
    input_schema: Schema
    feature_specs: tuple[Feature, ...]
    kind: str
    members: tuple[MemberRecord, ...] = Field(min_length=1)
    """One for each entity; without entities, one that has no name."""
    panel: PanelRecord | None = None
    blank_time: int | None = None

    @model_validator(mode="before")
    @classmethod
    def _list_members(cls, value: object) -> object:
        if not isinstance(value, Pipeline):
            return value
        members = [
            vars(each) | {"name": name, "model": each.model} for name, each in value.members.items()
        ]
        return vars(value) | {"members": members}

    def build_pipeline(self) -> Pipeline:
        members = {each.name: each.build_member(len(self.feature_specs)) for each in self.members}
        pipeline = Pipeline(
            self.settings,
            self.data,
            self.input_schema,
            self.feature_specs,
            self.kind,
            members,
            self.panel.build_panel() if self.panel else None,
            self.blank_time,
        )
        for name, member in members.items():
            if isinstance(member, SeriesModel) and member.alerts is None:  # formats 1 and 2
                members[name] = restore_alert_state(pipeline.replace_member(member))
        return pipeline
