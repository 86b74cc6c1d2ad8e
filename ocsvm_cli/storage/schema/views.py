"""The stored form of a series' views."""

from pydantic import Field

from ocsvm_cli.solver import Certificate
from ocsvm_cli.storage.schema.record import (
    BoolVector,
    DataRecord,
    FloatCube,
    FloatMatrix,
    FloatVector,
    IntMatrix,
    IntVector,
)
from ocsvm_cli.timeseries.views.columns import ConditionalView, LevelView, ResidualView
from ocsvm_cli.timeseries.views.context import ContextEffects, SeasonalProfile
from ocsvm_cli.timeseries.views.ensemble import FittedViews, ViewEnsemble
from ocsvm_cli.timeseries.views.scores import ViewKind
from ocsvm_cli.timeseries.views.signals import Signals
from ocsvm_cli.timeseries.views.subsequences import SubsequenceSvm, SubsequenceView
from ocsvm_cli.timeseries.views.tails import Tails


class TailsRecord(DataRecord, builds=Tails):
    medians: FloatMatrix
    widths: FloatCube
    slopes: FloatCube


class LevelRecord(DataRecord, builds=LevelView, aligned="positions densities"):
    positions: IntVector
    densities: FloatVector
    tails: TailsRecord


class ResidualRecord(LevelRecord, builds=ResidualView, aligned="positions coefficients"):
    coefficients: FloatMatrix
    lag_limits: FloatMatrix
    usual_errors: FloatVector
    can_stick: BoolVector


class ConditionalRecord(LevelRecord, builds=ConditionalView, aligned="positions matrix"):
    matrix: FloatMatrix
    tolerances: FloatVector


class SubsequenceSvmRecord(DataRecord, builds=SubsequenceSvm, aligned="support_points alpha"):
    support_points: FloatMatrix
    alpha: FloatVector
    gamma: float
    certificate: Certificate


class SubsequenceRecord(DataRecord, builds=SubsequenceView):
    kind: ViewKind
    window: int = Field(ge=8, le=512)
    positions: IntVector
    deviation_floors: FloatVector
    detectors: tuple[SubsequenceSvmRecord, ...]
    tails: TailsRecord


class SignalsRecord(DataRecord, builds=Signals, aligned="features columns centers scales"):
    features: IntVector
    columns: IntVector
    levels: IntVector
    centers: FloatVector
    scales: FloatVector


class EnsembleRecord(DataRecord, builds=ViewEnsemble):
    signals: SignalsRecord
    is_constant: BoolVector
    continuous_count: int
    level: LevelRecord
    residual: ResidualRecord
    conditional: ConditionalRecord | None
    subsequences: tuple[SubsequenceRecord, ...]


class EffectsRecord(DataRecord, builds=ContextEffects, aligned="features levels centers"):
    features: IntVector
    levels: FloatVector
    centers: FloatVector
    median_features: IntMatrix
    coefficients: FloatCube


class ProfileRecord(DataRecord, builds=SeasonalProfile):
    feature: int
    period: float
    means: FloatVector


class ViewsRecord(DataRecord, builds=FittedViews):
    effects: EffectsRecord | None
    profiles: tuple[ProfileRecord, ...]
    ensemble: EnsembleRecord | None
    row_tails: TailsRecord
    probe_scores: FloatVector
    expiry: int
