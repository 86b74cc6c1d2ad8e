"""The stored form of a model: preprocessing, support vectors and calibration."""

import math

from pydantic import Field

from ocsvm_cli.kernels import Kernel
from ocsvm_cli.model.calibration import Calibration, CalibrationDistribution
from ocsvm_cli.model.fitted_svm import FittedSvm
from ocsvm_cli.model.missing_values import MissingValueProbes
from ocsvm_cli.model.model import Model
from ocsvm_cli.preprocessing.categories import CategoryEncoding
from ocsvm_cli.preprocessing.imputation import MedianImputer
from ocsvm_cli.preprocessing.transform import AsinhFeatures, ConstantColumns, Transform
from ocsvm_cli.solver import Certificate
from ocsvm_cli.storage.schema.record import (
    FloatMatrix,
    FloatVector,
    HashVector,
    IntVector,
    Record,
    check_equal_lengths,
)


class ImputerRecord(Record):
    medians: FloatVector
    optional_columns: IntVector
    ignored_columns: IntVector

    def build_imputer(self, feature_count: int) -> MedianImputer:
        check_equal_lengths(self.medians, range(feature_count))
        imputer = MedianImputer(self.medians, self.optional_columns, self.ignored_columns)
        imputer.fill(self.medians[None])  # raises if a column index is out of range
        return imputer


class CategoryRecord(Record):
    column_index: int = Field(ge=0)
    codes: FloatVector
    frequencies: FloatVector
    unseen_frequency: float = Field(gt=0)

    def build_encoding(self) -> CategoryEncoding:
        check_equal_lengths(self.codes, self.frequencies)
        if not math.isclose(self.frequencies.sum(), 1):  # which bounds the indicator columns
            raise ValueError("the frequencies of a category do not sum to 1")
        return CategoryEncoding(
            self.column_index, self.codes, self.frequencies, self.unseen_frequency
        )


class ConstantsRecord(Record):
    columns: IntVector
    values: FloatVector
    z_score: float

    def build_constants(self) -> ConstantColumns:
        return ConstantColumns(self.columns, self.values, self.z_score)


class AsinhRecord(Record):
    columns: IntVector
    median: FloatVector
    width: FloatVector
    mean: FloatVector
    std: FloatVector

    def build_features(self) -> AsinhFeatures:
        return AsinhFeatures(self.columns, self.median, self.width, self.mean, self.std)


class TransformRecord(Record):
    center: FloatVector | None
    scale: FloatVector | None
    asinh_features: AsinhRecord | None
    matrix: FloatMatrix | None
    categories: tuple[CategoryRecord, ...]
    constants: ConstantsRecord | None

    def build_transform(self) -> Transform:
        return Transform(
            self.center,
            self.scale,
            self.asinh_features.build_features() if self.asinh_features else None,
            self.matrix,
            tuple(category.build_encoding() for category in self.categories),
            self.constants.build_constants() if self.constants else None,
        )


class KernelRecord(Record):
    name: str
    gamma: float
    degree: int
    coef0: float


class CertificateRecord(Record):
    objective: float
    rho: float
    slack: float
    n_support: int
    n_bound: int
    n_outside: int
    kkt_violation: float
    duality_gap: float
    converged: bool


class SvmRecord(Record):
    transform: TransformRecord
    kernel: KernelRecord
    nu: float
    n_rows: int
    certificate: CertificateRecord
    support_rows: FloatMatrix = Field(validation_alias="rows")
    alpha: FloatVector
    duplicate_counts: IntVector
    row_hashes: HashVector

    def build_svm(self, feature_count: int) -> FittedSvm:
        check_equal_lengths(self.support_rows, self.alpha, self.duplicate_counts, self.row_hashes)
        if self.support_rows.shape[1] != feature_count:
            raise ValueError(f"the support vectors do not have {feature_count} features")
        transform = self.transform.build_transform()
        transform.apply(self.support_rows[:1])  # raises if its arrays do not match the features
        return FittedSvm(
            transform,
            Kernel(**self.kernel.model_dump()),
            self.nu,
            self.n_rows,
            Certificate(**self.certificate.model_dump()),
            self.support_rows,
            self.alpha,
            self.duplicate_counts,
            self.row_hashes,
        )


class DistributionRecord(Record):
    scores: FloatVector
    tail_probabilities: FloatVector

    def build_distribution(self) -> CalibrationDistribution:
        check_equal_lengths(self.scores, self.tail_probabilities[1:])
        return CalibrationDistribution(self.scores, self.tail_probabilities)


class CalibrationRecord(Record):
    distribution: DistributionRecord = Field(validation_alias="reference")
    row_hashes: HashVector
    held_out_scores: FloatVector

    def build_calibration(self) -> Calibration:
        check_equal_lengths(self.row_hashes, self.held_out_scores)
        distribution = self.distribution.build_distribution()
        return Calibration(distribution, self.row_hashes, self.held_out_scores)


class ProbesRecord(Record):
    rows: FloatMatrix
    missing_fractions: FloatVector

    def build_probes(self, feature_count: int) -> MissingValueProbes:
        check_equal_lengths(self.rows[0], self.missing_fractions, range(feature_count))
        return MissingValueProbes(self.rows, self.missing_fractions)


class ModelRecord(Record):
    imputer: ImputerRecord
    boundaries: tuple[SvmRecord, ...] = Field(min_length=1)
    calibration: CalibrationRecord | None
    missing_value_probes: ProbesRecord | None

    def build_model(self, feature_count: int) -> Model:
        probes = self.missing_value_probes
        return Model(
            self.imputer.build_imputer(feature_count),
            tuple(boundary.build_svm(feature_count) for boundary in self.boundaries),
            self.calibration.build_calibration() if self.calibration else None,
            probes.build_probes(feature_count) if probes else None,
        )
