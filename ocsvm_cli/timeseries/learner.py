"""Fitting and scoring one step of a walk, for the One-Class SVM and the baselines alike."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Protocol

import numpy as np

from ocsvm_cli.arrays import Bools, Dates, Floats
from ocsvm_cli.config.features import DEFAULT_STATISTIC_WINDOW, Feature
from ocsvm_cli.features.timing import estimate_step
from ocsvm_cli.model.calibration import CalibrationDistribution
from ocsvm_cli.model.model import INFINITY_SCORE
from ocsvm_cli.model.scores import Scores
from ocsvm_cli.model.training_data import TrainingData
from ocsvm_cli.timeseries.bounds import FeatureBounds
from ocsvm_cli.timeseries.episodes import (
    MIN_LASTING_ROWS,
    compute_severe_score,
    find_excess_faults,
    find_fault_rows,
)
from ocsvm_cli.timeseries.memory import RefitSamples, Sample
from ocsvm_cli.timeseries.selection import select_features
from ocsvm_cli.timeseries.update.continuity import has_price_features

TIE_TOLERANCE = 1e-9


class Detector(Protocol):
    """A fitted model, as `Model` is."""

    def score(self, rows: Floats, rule: str) -> Scores: ...

    def add_reasons(self, scores: Scores, rows: Floats, requested: Bools) -> None: ...


@dataclass(frozen=True, eq=False)
class Scorer[M: Detector]:
    """What scores the rows between two refits."""

    model: M
    bounds: FeatureBounds
    reference: CalibrationDistribution
    """The out-of-sample scores of earlier rows."""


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

    def find_scorable_rows(self, rows: Floats) -> Bools:
        """Return a mask of the rows that have a value, and each required derived feature."""
        required = [
            feature.kind != "value" and not (feature.optional or feature.conditional)
            for feature in self.feature_specs
        ]
        is_missing = np.isnan(rows)
        return np.asarray(~(is_missing[:, required].any(axis=1) | is_missing.all(axis=1)))

    def fit_scorer(self, samples: RefitSamples, dates: Dates) -> Scorer[M]:
        """Fit and calibrate on `samples`, which were drawn after the recent `dates`."""
        model, bounds = self._fit_sample(samples.training, estimate_step(dates), str(dates[-1]))
        reference = samples.reference.select_rows(~self._find_bad_ticks(samples.reference.values))
        probe_scores = model.score(samples.probes, self.rule).score
        probe_scores = probe_scores[~np.isnan(probe_scores)]
        probe_scores = probe_scores[~self._find_bad_ticks(probe_scores)]
        scores = _raise_to_quantiles(reference.values, probe_scores)
        return Scorer(model, bounds, CalibrationDistribution.from_scores(scores, reference.weights))

    def score_rows(self, scorer: Scorer[M], rows: Floats, rule: str | None = None) -> Scores:
        """Return the scores, p-values and top features of `rows`."""
        scores = scorer.model.score(rows, rule or self.rule)
        penalties = scorer.bounds.add_penalties(scores, rows)
        # In an optional feature, the model takes an infinity for a missing value.
        is_infinite = np.isinf(rows)
        scores.score[is_infinite.any(axis=1)] = INFINITY_SCORE
        scores.p_value[:] = scorer.reference.compute_p_values(scores.score)
        scores.min_p_value[:] = scorer.reference.min_p_value
        if self.reason_level:
            requested = scores.p_value <= np.maximum(self.reason_level, scores.min_p_value)
            if self.rule == "boundary":
                requested |= scores.margin < -scores.slack
            if requested.any():
                scorer.model.add_reasons(scores, rows, requested)
                scorer.bounds.add_reasons(scores, rows, penalties, requested)
                row_indices, columns = np.nonzero(is_infinite)
                scores.top_features[row_indices] = -1
                scores.top_features[row_indices, 0] = columns
        return scores

    def find_startup_rows(self, dates: Dates, rows: Floats, weights: Floats) -> Bools:
        """Return a mask of an initial fault and its severe tail, by a fit on the middle third.

        A warm-up would fill the top of the reference, and hide later faults for thousands of rows.
        """
        sample = Sample(rows, weights, np.arange(len(rows)))
        is_baseline = (weights > 0) & ~np.isinf(rows).any(axis=1)
        is_baseline &= 3 * sample.row_numbers // len(rows) == 1  # a later fault may follow
        if is_baseline.sum() < MIN_LASTING_ROWS or has_price_features(self.feature_specs):
            return np.zeros(len(rows), bool)
        scores = self._score_held_out(sample, is_baseline, estimate_step(dates))[1]
        normal_scores = scores[is_baseline & ~np.isnan(scores)]
        is_fault = find_fault_rows(scores[::-1], normal_scores)[::-1]
        is_severe = scores > compute_severe_score(normal_scores)
        # The shortest window features contain the start-up for that many more rows.
        row_count = np.logical_and.accumulate(is_fault | is_severe).sum() + DEFAULT_STATISTIC_WINDOW
        return np.asarray(is_fault[0] & (sample.row_numbers < row_count))

    def score_out_of_fold(
        self, dates: Dates, rows: Floats, weights: Floats, baseline_counts: Sequence[int]
    ) -> Scores:
        """Score the first window in blocks of time, refitting once without its severe rows.

        A lasting fault spans blocks, and so would resemble the other folds. It is found by a fit on
        the first rows, for each of `baseline_counts` in turn, and counts neither in the fit nor in
        the p-values.
        """
        sample, step = Sample(rows, weights, np.arange(len(rows))), estimate_step(dates)
        is_counted, is_finite = weights > 0, ~np.isinf(rows).any(axis=1)
        for baseline_count in baseline_counts:
            is_baseline = is_counted & is_finite & (sample.row_numbers < baseline_count)
            if is_baseline.sum() < MIN_LASTING_ROWS:
                break
            scores = self._score_held_out(sample, is_baseline, step)[1]
            is_fault = find_fault_rows(scores, scores[is_baseline & ~np.isnan(scores)])
            if is_fault.any():
                is_counted &= ~is_fault
                break
        is_kept = is_counted & is_finite
        for _ in range(2):
            scorer, scores = self._score_held_out(sample, is_kept, step)
            is_counted &= ~np.isnan(scores)
            is_severe = is_kept & (scores > compute_severe_score(scores[is_counted]))
            if not is_severe.any():
                break
            is_kept &= ~is_severe
        is_counted[is_counted] = ~self._find_bad_ticks(scores[is_counted])
        reference = _create_in_sample_reference(scores[is_counted], weights[is_counted])
        return self.score_rows(replace(scorer, reference=reference), rows, "calibrated")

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
        scorer = Scorer(
            model, bounds, CalibrationDistribution.from_scores(np.empty(0), np.empty(0))
        )
        without_reasons = replace(self, reason_level=0.0)
        return scorer, without_reasons.score_rows(scorer, sample.values, "calibrated").score

    def _fit_sample(
        self, sample: Sample, step: float, last_date: str | None
    ) -> tuple[M, FeatureBounds]:
        is_used, bounds = select_features(self.feature_specs, sample, step)
        # The model ignores an optional column that has no training values.
        rows = np.where(is_used & np.isfinite(sample.values), sample.values, np.nan)
        weights = None if (sample.weights == 1).all() else sample.weights
        training = replace(self.template, rows=rows, weights=weights)
        return self.fit_detector(training, last_date), bounds


def _create_in_sample_reference(scores: Floats, weights: Floats) -> CalibrationDistribution:
    """Return the reference for `scores` themselves, in which each counts once in its own rank."""
    reference = CalibrationDistribution.from_scores(scores, weights)
    counts = (reference.tail_probabilities / reference.min_p_value - 1).round(9)
    return replace(reference, tail_probabilities=np.maximum(counts, 1) / max(counts[0], 1))


def _raise_to_quantiles(scores: Floats, probe_scores: Floats) -> Floats:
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
