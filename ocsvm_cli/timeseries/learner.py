"""Fitting and scoring one step of a walk, for the One-Class SVM and the baselines alike."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Protocol

import numpy as np

from ocsvm_cli.arrays import Bools, Dates, Floats
from ocsvm_cli.config.features import Feature
from ocsvm_cli.features.prices import compute_min_scales
from ocsvm_cli.features.timing import CLOCK, estimate_step
from ocsvm_cli.model.calibration import CalibrationDistribution
from ocsvm_cli.model.model import INFINITY_SCORE
from ocsvm_cli.model.scores import Scores
from ocsvm_cli.model.training_data import TrainingData
from ocsvm_cli.timeseries.bounds import FeatureBounds
from ocsvm_cli.timeseries.episodes import (
    compute_severe_score,
    find_excess_faults,
)
from ocsvm_cli.timeseries.memory import Memory, RefitSamples, Sample
from ocsvm_cli.timeseries.selection import select_features
from ocsvm_cli.timeseries.update.continuity import has_price_features
from ocsvm_cli.timeseries.views.context import ContextEffects, SeasonalProfile
from ocsvm_cli.timeseries.views.ensemble import ViewEnsemble
from ocsvm_cli.timeseries.views.tails import Tails

TIE_TOLERANCE = 1e-9
MAX_BLOCK_ROWS = 32_768


class Detector(Protocol):
    """A fitted model, as `FittedModel` is."""

    def score(self, rows: Floats, rule: str) -> Scores: ...

    def add_reasons(self, scores: Scores, rows: Floats, requested: Bools) -> None: ...


@dataclass(frozen=True, eq=False)
class FittedViews:
    """What a multiscale scorer has beside its detector of whole rows."""

    effects: ContextEffects | None
    profiles: tuple[SeasonalProfile, ...]
    ensemble: ViewEnsemble | None
    """None without a numeric column."""
    row_tails: Tails
    probe_scores: Floats = field(default_factory=lambda: np.empty(0))
    """Held-out scores of some training rows."""
    expiry: int = 0
    """The row count from which a scheduled refit fits the views again."""


@dataclass(frozen=True, eq=False)
class Scorer[M: Detector]:
    """What scores the rows between two refits."""

    model: M
    bounds: FeatureBounds
    reference: CalibrationDistribution
    """The out-of-sample scores of earlier rows."""
    views: FittedViews | None = None
    """None where `model` is the only view."""

    def expire_fit(self) -> Scorer[M]:
        """Return the scorer, to be fitted again at the next refit."""
        return replace(self, views=self.views and replace(self.views, expiry=0))


@dataclass(frozen=True, eq=False)
class Learner[M: Detector]:
    """The settings of a walk that are not part of its state."""

    fit_detector: Callable[[TrainingData, str | None], M]
    """Also takes the last date seen; with None, it must score its training rows out of fold."""
    feature_specs: tuple[Feature, ...]
    template: TrainingData
    """Has the roles of the feature columns."""
    rule: str
    reason_level: float
    """Rows with a p-value up to this get their top features; 0 for none."""
    context_features: tuple[int, ...]
    """The features of `data.context`. Only views use them."""

    def find_scorable_rows(self, rows: Floats) -> Bools:
        """Return a mask of the rows that have a value, and each required derived feature."""
        required = [
            feature.kind != "value" and not (feature.optional or feature.conditional)
            for feature in self.feature_specs
        ]
        is_missing = np.isnan(rows)
        return np.asarray(~(is_missing[:, required].any(axis=1) | is_missing.all(axis=1)))

    def list_measured_features(self) -> list[int]:
        """Return the indices of the features that are numbers, and no context."""
        excluded = {*self.template.categorical, *self.context_features}
        return [
            i for i, f in enumerate(self.feature_specs) if i not in excluded and f.name != CLOCK
        ]

    @property
    def block_rows(self) -> int:
        """The most rows to score at once."""
        return MAX_BLOCK_ROWS

    def create_unscored(self, row_count: int) -> Scores:
        """Return the scores of `row_count` unscored rows, of the type that `score_rows` gives."""
        return Scores.create_unscored(row_count)

    def fit_scorer(
        self, samples: RefitSamples, memory: Memory, previous: Scorer[M] | None
    ) -> Scorer[M]:
        """Fit and calibrate on `samples` of `memory`. A subclass may keep the `previous` fit."""
        dates = memory.log.dates
        model, bounds = self._fit_sample(samples.training, estimate_step(dates), str(dates[-1]))
        if len(rows := samples.rescored.values):
            scores = self._score_unranked(model, bounds, rows)[1]
            is_counted = ~np.isnan(scores)
            is_counted[is_counted] = ~self._find_bad_ticks(scores[is_counted])
            weights = samples.rescored.weights[is_counted]
            return Scorer(
                model, bounds, CalibrationDistribution.from_scores(scores[is_counted], weights)
            )
        reference = samples.reference.select_rows(~self._find_bad_ticks(samples.reference.values))
        probe_scores = model.score(samples.probes, self.rule).score
        probe_scores = probe_scores[~np.isnan(probe_scores)]
        probe_scores = probe_scores[~self._find_bad_ticks(probe_scores)]
        scores = raise_to_quantiles(reference.values, probe_scores)
        return Scorer(model, bounds, CalibrationDistribution.from_scores(scores, reference.weights))

    def score_rows(self, scorer: Scorer[M], rows: Floats, memory: Memory | None = None) -> Scores:
        """Return the scores, p-values and top features of `rows`, which follow `memory`."""
        scores = scorer.model.score(rows, self.rule)
        penalties = scorer.bounds.add_penalties(scores, rows)
        # In an optional feature, the model takes an infinity for a missing value.
        is_infinite = np.isinf(rows)
        scores.score[is_infinite.any(axis=1)] = INFINITY_SCORE
        if (requested := self.rank_scores(scorer, scores)).any():
            scorer.model.add_reasons(scores, rows, requested)
            scorer.bounds.add_reasons(scores, rows, penalties, requested)
            name_infinite_features(scores, is_infinite)
        return scores

    def rank_scores(self, scorer: Scorer[M], scores: Scores) -> Bools:
        """Fill the p-values of `scores`. Return a mask of the rows that need a reason."""
        scores.p_value[:] = scorer.reference.compute_p_values(scores.score)
        scores.min_p_value[:] = scorer.reference.min_p_value
        requested = scores.p_value <= np.maximum(self.reason_level, scores.min_p_value)
        if self.rule == "boundary":
            requested |= scores.margin < -scores.slack
        return np.asarray(requested & (self.reason_level > 0))

    def score_out_of_fold(self, dates: Dates, rows: Floats, weights: Floats) -> Scores:
        """Score the first window in blocks of time, refitting once without its severe rows."""
        sample, step = Sample(rows, weights, np.arange(len(rows))), estimate_step(dates)
        is_counted = weights > 0
        is_kept = is_counted & ~np.isinf(rows).any(axis=1)
        for _ in range(2):
            scorer, scores = self._score_held_out(sample, is_kept, step)
            is_counted &= ~np.isnan(scores)
            is_severe = is_kept & (scores > compute_severe_score(scores[is_counted]))
            if not is_severe.any():
                break
            is_kept &= ~is_severe
        is_counted[is_counted] = ~self._find_bad_ticks(scores[is_counted])
        reference = create_in_sample_reference(scores[is_counted], weights[is_counted])
        scorer = replace(scorer, reference=reference)
        return replace(self, rule="calibrated").score_rows(scorer, rows)

    def fit_rows(self, rows: Floats, weights: Floats, last_date: str | None) -> M:
        """Fit the detector, which ignores an optional column that has no value in `rows`."""
        given_weights = None if (weights == 1).all() else weights
        return self.fit_detector(
            replace(self.template, rows=rows, weights=given_weights), last_date
        )

    def _find_bad_ticks(self, scores: Floats) -> Bools:
        """Return a mask of the `scores` to leave out of a reference. A metric's spikes stay in."""
        if len(scores) and has_price_features(self.feature_specs):
            return find_excess_faults(scores)
        return np.zeros(len(scores), bool)

    def _score_held_out(
        self, sample: Sample, is_fitted: Bools, step: float
    ) -> tuple[Scorer[M], Floats]:
        """Return a scorer without a reference, and the out-of-sample score of each row."""
        model, bounds = self._fit_sample(sample.select_rows(is_fitted), step, None)
        return self._score_unranked(model, bounds, sample.values)

    def _score_unranked(
        self, model: M, bounds: FeatureBounds, rows: Floats
    ) -> tuple[Scorer[M], Floats]:
        scorer = Scorer(
            model, bounds, CalibrationDistribution.from_scores(np.empty(0), np.empty(0))
        )
        plain = replace(self, reason_level=0.0, rule="calibrated")
        return scorer, plain.score_rows(scorer, rows).score

    def _fit_sample(
        self, sample: Sample, step: float, last_date: str | None
    ) -> tuple[M, FeatureBounds]:
        is_used, bounds = select_features(self.feature_specs, sample, step)
        rows = np.where(is_used & np.isfinite(sample.values), sample.values, np.nan)
        template = replace(self.template, min_scales=compute_min_scales(self.feature_specs, step))
        return replace(self, template=template).fit_rows(rows, sample.weights, last_date), bounds


def name_infinite_features(scores: Scores, is_infinite: Bools) -> None:
    """Give each row with an infinite value that feature as its only reason."""
    row_indices, columns = np.nonzero(is_infinite)
    scores.top_features[row_indices] = -1
    scores.top_features[row_indices, 0] = columns


def create_in_sample_reference(scores: Floats, weights: Floats) -> CalibrationDistribution:
    """Return the reference for `scores` themselves, in which each counts once in its own rank."""
    reference = CalibrationDistribution.from_scores(scores, weights)
    counts = (reference.tail_probabilities / reference.min_p_value - 1).round(9)
    return replace(reference, tail_probabilities=np.maximum(counts, 1) / max(counts[0], 1))


def raise_to_quantiles(scores: Floats, probe_scores: Floats) -> Floats:
    """Raise each of `scores` to just above the quantile of `probe_scores` at its own rank.

    Counts and flags give large groups of equal rows, whose score moves at each refit. A group that
    is common among the probes, normal rows under the current fit, then cannot be flagged.
    """
    floors = np.r_[-np.inf, np.sort(probe_scores)]
    floors[1:] += TIE_TOLERANCE * (1 + np.abs(floors[1:]))
    ranks = np.argsort(np.argsort(scores, kind="stable"))
    return np.asarray(
        np.maximum(scores, floors[(ranks + 1) * (len(floors) - 1) // (len(scores) + 1)])
    )
