"""The stored form of a model: preprocessing, support vectors and calibration."""

import math
from typing import Any

from pydantic import Field

from ocsvm_cli.config.threshold import ThresholdConfig
from ocsvm_cli.kernels import Kernel
from ocsvm_cli.model.calibration import Calibration, CalibrationDistribution
from ocsvm_cli.model.confirmed import ConfirmedRows
from ocsvm_cli.model.fitted_svm import FittedSvm
from ocsvm_cli.model.global_view import GlobalView
from ocsvm_cli.model.missing_values import MissingValueProbes
from ocsvm_cli.model.model import FittedModel
from ocsvm_cli.model.rank_view import RankView
from ocsvm_cli.model.score_maps import ScoreMap
from ocsvm_cli.preprocessing.categories import CategoryEncoding
from ocsvm_cli.preprocessing.imputation import MedianImputer
from ocsvm_cli.preprocessing.transform import (
    AsinhFeatures,
    ConstantColumns,
    NormalScores,
    Transform,
)
from ocsvm_cli.solver import Certificate
from ocsvm_cli.storage.schema.record import (
    BoolVector,
    DataRecord,
    FloatMatrix,
    FloatVector,
    HashVector,
    IntVector,
    check_equal_lengths,
)


class ImputerRecord(DataRecord, builds=MedianImputer):
    medians: FloatVector
    optional_columns: IntVector
    ignored_columns: IntVector


class CategoryRecord(DataRecord, builds=CategoryEncoding, aligned="codes frequencies"):
    column_index: int = Field(ge=0)
    codes: FloatVector
    frequencies: FloatVector
    unseen_frequency: float = Field(gt=0)

    def build(self) -> Any:
        if not math.isclose(self.frequencies.sum(), 1):  # which bounds the indicator columns
            raise ValueError("the frequencies of a category do not sum to 1")
        return super().build()


class ConstantsRecord(DataRecord, builds=ConstantColumns):
    columns: IntVector
    values: FloatVector
    z_score: float


class AsinhRecord(DataRecord, builds=AsinhFeatures):
    columns: IntVector
    median: FloatVector
    width: FloatVector
    mean: FloatVector
    std: FloatVector


class NormalScoresRecord(DataRecord, builds=NormalScores, aligned="*"):
    columns: IntVector
    knots: FloatMatrix
    values: FloatMatrix


class TransformRecord(DataRecord, builds=Transform):
    center: FloatVector | None
    scale: FloatVector | None
    asinh_features: AsinhRecord | None
    matrix: FloatMatrix | None
    categories: tuple[CategoryRecord, ...]
    constants: ConstantsRecord | None
    normal_scores: NormalScoresRecord | None = None


class KernelRecord(DataRecord, builds=Kernel):
    name: str
    gamma: float
    degree: int
    coef0: float


class CertificateRecord(DataRecord, builds=Certificate):
    objective: float
    rho: float
    slack: float
    n_support: int
    n_bound: int
    n_outside: int
    kkt_violation: float
    duality_gap: float
    converged: bool


class SvmRecord(DataRecord, builds=FittedSvm, aligned="rows alpha duplicate_counts row_hashes"):
    transform: TransformRecord
    kernel: KernelRecord
    nu: float
    n_rows: int
    certificate: CertificateRecord
    support_rows: FloatMatrix = Field(validation_alias="rows")
    alpha: FloatVector
    duplicate_counts: IntVector
    row_hashes: HashVector


class DistributionRecord(DataRecord, builds=CalibrationDistribution):
    scores: FloatVector
    tail_probabilities: FloatVector

    def build(self) -> Any:
        check_equal_lengths(self.scores, self.tail_probabilities[1:])
        return super().build()


class CalibrationRecord(DataRecord, builds=Calibration, aligned="row_hashes held_out_scores"):
    distribution: DistributionRecord = Field(validation_alias="reference")
    row_hashes: HashVector
    held_out_scores: FloatVector


class ProbesRecord(DataRecord, builds=MissingValueProbes):
    rows: FloatMatrix
    missing_fractions: FloatVector


class ScoreMapRecord(DataRecord, builds=ScoreMap, aligned="knots values"):
    knots: FloatVector
    values: FloatVector
    tail_width: float = Field(gt=0)
    tail_gain: float


class RankViewRecord(DataRecord, builds=RankView):
    svm: SvmRecord
    surprise: ScoreMapRecord
    share: float = Field(gt=0, lt=1)


class GlobalViewRecord(DataRecord, builds=GlobalView):
    svm: SvmRecord
    median: float
    spread: float = Field(gt=0)
    gain: float
    outlier_score: float
    outlier_floor: float
    quantile_map: ScoreMapRecord
    training_hashes: HashVector


class ConfirmedRecord(
    DataRecord, builds=ConfirmedRows, aligned="background background_weights self_weights accepted"
):
    transform: TransformRecord
    anomalies: FloatMatrix
    normal_rows: FloatMatrix
    background: FloatMatrix
    background_weights: FloatVector
    self_weights: FloatVector
    accepted: BoolVector


class ModelRecord(DataRecord, builds=FittedModel):
    imputer: ImputerRecord
    boundaries: tuple[SvmRecord, ...] = Field(min_length=1, validation_alias="svms")
    calibration: CalibrationRecord | None
    missing_value_probes: ProbesRecord | None
    threshold: ThresholdConfig | None = None
    local_surprise: ScoreMapRecord | None = None
    rank_view: RankViewRecord | None = None
    global_view: GlobalViewRecord | None = None
    confirmed: ConfirmedRecord | None = None

    def build_model(self, feature_count: int) -> FittedModel:
        """Raise unless all arrays match `feature_count`."""
        model: FittedModel = self.build()
        row = model.imputer.fill(model.imputer.medians[None])  # raises for a wrong column index
        check_equal_lengths(row[0], range(feature_count))
        for svm in (*model.svms, *model.view_svms.values()):
            check_equal_lengths(svm.rows[0], range(feature_count))
            svm.transform.apply(row)
        if (probes := model.missing_value_probes) is not None:
            check_equal_lengths(probes.rows[0], probes.missing_fractions, range(feature_count))
        return model
