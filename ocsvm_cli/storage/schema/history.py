"""The stored form of a time series' state."""

from ocsvm_cli.config.threshold import WalkForwardConfig
from ocsvm_cli.model.model import FittedModel
from ocsvm_cli.model.scores import Scores
from ocsvm_cli.storage.schema.alerts import RevisableTrackerRecord, TrackerRecord
from ocsvm_cli.storage.schema.model import ModelRecord
from ocsvm_cli.storage.schema.record import (
    DataRecord,
    DateVector,
    FloatMatrix,
    FloatVector,
    IntMatrix,
    IntVector,
    Record,
    check_equal_lengths,
)
from ocsvm_cli.storage.schema.views import ViewsRecord
from ocsvm_cli.timeseries.bounds import FeatureBounds
from ocsvm_cli.timeseries.history import History
from ocsvm_cli.timeseries.learner import Scorer
from ocsvm_cli.timeseries.memory import Memory, RowLog, Sample
from ocsvm_cli.timeseries.schedule import Schedule
from ocsvm_cli.timeseries.update.lookback import LookbackBuffer
from ocsvm_cli.timeseries.views.scores import ViewScores
from ocsvm_cli.timeseries.walk_forward import EarlierState, Walk, start_tracker


class ScoresRecord(DataRecord, builds=Scores, aligned="*"):
    score: FloatVector
    margin: FloatVector
    slack: FloatVector
    p_value: FloatVector
    min_p_value: FloatVector
    top_features: IntMatrix
    reference_values: FloatMatrix


class ViewScoresRecord(ScoresRecord, builds=ViewScores, aligned="*"):
    short_score: FloatVector
    sustained_score: FloatVector
    window_terms: FloatMatrix
    top_kinds: IntMatrix
    top_windows: IntMatrix
    top_values: FloatMatrix
    top_fractions: FloatMatrix


class LookbackRecord(Record):
    dates: DateVector
    columns: dict[str, FloatVector]
    required_row_count: int
    step: float

    def build_buffer(self) -> LookbackBuffer:
        check_equal_lengths(self.dates, *self.columns.values())
        return LookbackBuffer(**dict(self))


class RowLogRecord(DataRecord, builds=RowLog, aligned="*"):
    dates: DateVector
    rows: FloatMatrix
    weights: FloatVector
    scores: ViewScoresRecord | ScoresRecord


class ScoreSampleRecord(DataRecord, builds=Sample, aligned="*"):
    values: FloatVector
    weights: FloatVector
    row_numbers: IntVector


class RowSampleRecord(ScoreSampleRecord, builds=Sample, aligned="*"):
    values: FloatMatrix


class MemoryRecord(DataRecord, builds=Memory):
    log: RowLogRecord
    log_start: int
    training: RowSampleRecord
    reference: ScoreSampleRecord
    episodes: IntMatrix
    rescored: RowSampleRecord
    anomalies: IntMatrix
    sampled_count: int
    state_start: int


class ScheduleRecord(DataRecord, builds=Schedule):
    config: WalkForwardConfig
    first_count: int
    hides_first_window: bool
    retained_count: int
    is_multiscale: bool
    training_count: int
    is_training_clean: bool
    rescored_count: int


class BoundsRecord(DataRecord, builds=FeatureBounds, aligned="*"):
    columns: IntVector
    centers: FloatVector
    scales: FloatVector
    below: FloatVector
    above: FloatVector


class ScorerRecord(Record):
    """The scorer's model, which holds its reference, is that of the pipeline."""

    bounds: BoundsRecord
    views: ViewsRecord | None

    def build_scorer(self, model: FittedModel) -> Scorer[FittedModel]:
        if model.calibration is None:
            raise ValueError("the model of a time series has no reference scores")
        views = self.views.build() if self.views else None
        return Scorer(model, self.bounds.build(), model.calibration.reference, views)


class EarlierScorerRecord(ScorerRecord):
    model: ModelRecord


class EarlierStateRecord(Record):
    scorer: EarlierScorerRecord
    tracker: TrackerRecord
    training: RowSampleRecord
    reference: ScoreSampleRecord

    def build_state(self, feature_count: int) -> EarlierState[FittedModel]:
        scorer = self.scorer.build_scorer(self.scorer.model.build_model(feature_count))
        samples = self.training.build(), self.reference.build()
        return EarlierState(scorer, self.tracker.build_tracker(), *samples)


class WalkRecord(Record):
    schedule: ScheduleRecord
    memory: MemoryRecord
    scorer: ScorerRecord
    refit_count: int
    next_refit: int | None
    anomalies: RevisableTrackerRecord | None
    """Both are None after a migration, and follow from the rest."""
    earlier: EarlierStateRecord | None

    def build_walk(self, model: FittedModel, feature_count: int) -> Walk[FittedModel]:
        schedule, memory = self.schedule.build(), self.memory.build()
        if {memory.log.rows.shape[1], memory.training.values.shape[1]} != {feature_count}:
            raise ValueError(f"the stored rows do not have {feature_count} features")
        return Walk(
            schedule,
            memory,
            self.scorer.build_scorer(model),
            self.refit_count,
            self.next_refit or schedule.find_next_refit(self.refit_count),
            self.anomalies.build_tracker() if self.anomalies else start_tracker(memory),
            self.earlier.build_state(feature_count) if self.earlier else None,
        )


class HistoryRecord(Record):
    lookback: LookbackRecord
    walk: WalkRecord
    first_date: str
    budget_factor: float
    is_dated: bool

    def build_history(self, model: FittedModel, feature_count: int) -> History[FittedModel]:
        lookback, walk = self.lookback.build_buffer(), self.walk.build_walk(model, feature_count)
        return History(lookback, walk, self.first_date, self.budget_factor, self.is_dated)
