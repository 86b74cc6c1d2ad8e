"""The stored form of a time series' state."""

from ocsvm_cli.config.threshold import WalkForwardConfig
from ocsvm_cli.model.model import Model
from ocsvm_cli.model.scores import Scores
from ocsvm_cli.storage.schema.record import (
    DateVector,
    FloatMatrix,
    FloatVector,
    IntMatrix,
    IntVector,
    Record,
    check_equal_lengths,
)
from ocsvm_cli.timeseries.bounds import FeatureBounds
from ocsvm_cli.timeseries.history import History
from ocsvm_cli.timeseries.learner import Scorer
from ocsvm_cli.timeseries.memory import Memory, RowLog, Sample
from ocsvm_cli.timeseries.schedule import Schedule
from ocsvm_cli.timeseries.update.lookback import LookbackBuffer
from ocsvm_cli.timeseries.walk_forward import Walk


class ScoresRecord(Record):
    score: FloatVector
    margin: FloatVector
    slack: FloatVector
    p_value: FloatVector
    min_p_value: FloatVector
    top_features: IntMatrix
    reference_values: FloatMatrix


class LookbackRecord(Record):
    dates: DateVector
    columns: dict[str, FloatVector]
    required_row_count: int
    step: float

    def build_buffer(self) -> LookbackBuffer:
        check_equal_lengths(self.dates, *self.columns.values())
        return LookbackBuffer(self.dates, self.columns, self.required_row_count, self.step)


class RowLogRecord(Record):
    dates: DateVector
    rows: FloatMatrix
    weights: FloatVector
    scores: ScoresRecord

    def build_log(self) -> RowLog:
        arrays = dict(self.scores)
        check_equal_lengths(self.dates, self.rows, self.weights, *arrays.values())
        return RowLog(self.dates, self.rows, self.weights, Scores(**arrays))


class ScoreSampleRecord(Record):
    values: FloatVector
    weights: FloatVector
    row_numbers: IntVector

    def build_sample(self) -> Sample:
        check_equal_lengths(self.values, self.weights, self.row_numbers)
        return Sample(self.values, self.weights, self.row_numbers)


class RowSampleRecord(ScoreSampleRecord):
    values: FloatMatrix


class MemoryRecord(Record):
    log: RowLogRecord
    log_start: int
    training: RowSampleRecord
    reference: ScoreSampleRecord
    episodes: IntMatrix

    def build_memory(self, feature_count: int) -> Memory:
        if {self.log.rows.shape[1], self.training.values.shape[1]} != {feature_count}:
            raise ValueError(f"the stored rows do not have {feature_count} features")
        samples = self.training.build_sample(), self.reference.build_sample()
        return Memory(self.log.build_log(), self.log_start, *samples, self.episodes)


class ScheduleRecord(Record):
    config: WalkForwardConfig
    first_count: int
    hides_first_window: bool
    retained_count: int


class BoundsRecord(Record):
    columns: IntVector
    centers: FloatVector
    scales: FloatVector
    below: FloatVector
    above: FloatVector


class ScorerRecord(Record):
    """The scorer's model and reference are those of the pipeline."""

    bounds: BoundsRecord

    def build_scorer(self, model: Model) -> Scorer[Model]:
        if model.calibration is None:
            raise ValueError("the model of a time series has no reference scores")
        arrays = dict(self.bounds)
        check_equal_lengths(*arrays.values())
        return Scorer(model, FeatureBounds(**arrays), model.calibration.reference)


class WalkRecord(Record):
    schedule: ScheduleRecord
    memory: MemoryRecord
    scorer: ScorerRecord
    refit_count: int


class HistoryRecord(Record):
    lookback: LookbackRecord
    walk: WalkRecord
    first_date: str
    budget_factor: float

    def build_history(self, model: Model, feature_count: int) -> History[Model]:
        walk = Walk(
            Schedule(**dict(self.walk.schedule)),
            self.walk.memory.build_memory(feature_count),
            self.walk.scorer.build_scorer(model),
            self.walk.refit_count,
        )
        return History(self.lookback.build_buffer(), walk, self.first_date, self.budget_factor)
