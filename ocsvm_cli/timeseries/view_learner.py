"""Fitting and scoring one step of a walk whose score is a sum over views."""

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from ocsvm_cli.arrays import Bools, Dates, Floats, Ints
from ocsvm_cli.features.timing import estimate_step
from ocsvm_cli.model.calibration import CalibrationDistribution
from ocsvm_cli.model.model import INFINITY_SCORE
from ocsvm_cli.model.scores import Scores
from ocsvm_cli.parallel.threads import limit_blas_threads
from ocsvm_cli.timeseries.bounds import FeatureBounds
from ocsvm_cli.timeseries.learner import (
    Detector,
    FittedViews,
    Learner,
    Scorer,
    create_in_sample_reference,
    name_infinite_features,
    raise_to_quantiles,
)
from ocsvm_cli.timeseries.memory import Memory, RefitSamples, Sample, select_segments
from ocsvm_cli.timeseries.selection import choose_signals
from ocsvm_cli.timeseries.views.attribution import NORMAL_Z, attribute_views
from ocsvm_cli.timeseries.views.context import ContextEffects, SeasonalProfile, remove_profiles
from ocsvm_cli.timeseries.views.ensemble import (
    MAX_ROW_WEIGHT,
    ViewEnsemble,
    compute_terms,
)
from ocsvm_cli.timeseries.views.scores import ViewKind, ViewScores
from ocsvm_cli.timeseries.views.signals import Windows
from ocsvm_cli.timeseries.views.subsequences import PointFitter
from ocsvm_cli.timeseries.views.tails import Tails, spread_indices

MAX_ROW_VIEW_ROWS, MAX_PROBE_ROWS = 600, 400
FORWARD_FRACTION, MIN_FORWARD_ROWS = 0.6, 60
MIN_ROW_WIDTH = np.array(0.01)
MAX_BLOCK_ROWS, MAX_BLOCK_CELLS = 4096, 2**19
MATURE_ROWS, MAX_FIT_AGE = 2000, 65_536
"""A fit is kept for half as many rows as the past has beyond the first, up to the second."""
NO_REFERENCE = CalibrationDistribution(np.empty(0), np.ones(1))


@dataclass(frozen=True, eq=False)
class ViewLearner[M: Detector](Learner[M]):
    """Its detector is the view of whole rows, which alone sees categories."""

    fit_points: PointFitter

    @property
    def block_rows(self) -> int:
        return min(MAX_BLOCK_ROWS, MAX_BLOCK_CELLS // len(self.feature_specs) + 1)

    def create_unscored(self, row_count: int) -> ViewScores:
        return ViewScores.create_unscored(row_count)

    def find_scorable_rows(self, rows: Floats) -> Bools:
        categories = set(self.template.categorical) - set(self.context_features)
        return np.asarray(
            ~np.isnan(rows)[:, [*self.list_measured_features(), *categories]].all(axis=1)
        )

    def fit_scorer(
        self, samples: RefitSamples, memory: Memory, previous: Scorer[M] | None
    ) -> Scorer[M]:
        scorer, count = previous, memory.row_count
        if scorer is None or scorer.views is None or count >= scorer.views.expiry:
            scorer, probe_scores = self._fit_views(samples.training, memory.log.dates)
            assert scorer.views is not None
            age = min((count - memory.state_start - MATURE_ROWS) // 2, MAX_FIT_AGE)
            expiry = count + age * (not samples.is_refit_required)
            views = replace(scorer.views, probe_scores=probe_scores.score, expiry=expiry)
            scorer = replace(scorer, views=views)
        assert scorer.views is not None
        scores = raise_to_quantiles(samples.reference.values, scorer.views.probe_scores)
        reference = CalibrationDistribution.from_scores(scores, samples.reference.weights)
        return replace(scorer, reference=reference)

    def score_rows(self, scorer: Scorer[M], rows: Floats, memory: Memory | None = None) -> Scores:
        assert scorer.views is not None
        ensemble, scores = scorer.views.ensemble, self.create_unscored(len(rows))
        kept = slice(-(ensemble.context_count if ensemble else 1), None)
        context, terms, first_number = rows[:0], scores.window_terms[:0], 0
        if memory is not None and isinstance(logged := memory.log.scores, ViewScores):
            context, terms, first_number = (
                memory.log.rows[kept],
                logged.window_terms[kept],
                memory.row_count,
            )
        for start in range(0, len(rows), self.block_rows):
            block = slice(start, start + self.block_rows)
            stacked = np.vstack([context, rows[block]])
            numbers = np.arange(len(stacked)) + first_number + start - len(context)
            ends = np.arange(len(context), len(stacked))
            scores.assign_rows(block, self._score_windows(scorer, stacked, numbers, ends, terms))
            context, terms = stacked[kept], np.vstack([terms, scores.window_terms[block]])[kept]
        return scores

    def raise_reference(self, samples: RefitSamples, dates: Dates) -> Sample:
        """Return the out-of-fold reference, raised halfway to the scores of an earlier fit.

        Folds interpolate between training rows, whereas later rows drift away from all of them.
        The earlier fit overstates that drift, as it lacks the latest rows.
        """
        training, reference = samples.training, samples.reference
        if (count := int(FORWARD_FRACTION * len(training.values))) < MIN_FORWARD_ROWS:
            return reference
        scorer = self._fit_views(training.select_rows(slice(count)), dates, is_first=True)[0]
        scores = replace(self, reason_level=0.0).score_rows(scorer, training.values).score
        raised = raise_to_quantiles(reference.values, scores[count:])
        return replace(reference, values=np.sqrt(raised * reference.values))

    def score_out_of_fold(self, dates: Dates, rows: Floats, weights: Floats) -> Scores:
        """A row that has a weight is scored without the training rows that are near it in time."""
        is_counted = (weights > 0) & ~np.isinf(rows).any(axis=1)
        sample = Sample(rows, weights, np.arange(len(rows))).select_rows(is_counted)
        sample = select_segments(sample, None)
        scorer, held_out = self._fit_views(sample, dates, is_first=True)
        reference = create_in_sample_reference(held_out.score, sample.weights)
        scores = self.score_rows(scorer := replace(scorer, reference=reference), rows)
        ends = np.arange(len(sample.values))
        held_out = self._score_windows(scorer, sample.values, sample.row_numbers, ends)
        scores.assign_rows(sample.row_numbers, held_out)
        return scores

    def _fit_views(
        self, sample: Sample, dates: Dates, *, is_first: bool = False
    ) -> tuple[Scorer[M], ViewScores]:
        """Return a scorer without a reference, and held-out scores: if `is_first`, of all rows."""
        sample = sample.select_rows(~np.isinf(sample.values).any(axis=1))
        rows, numbers, specs = sample.values, sample.row_numbers, self.feature_specs
        categorical, step = self.template.categorical, estimate_step(dates)
        ends = np.arange(len(rows)) if is_first else spread_indices(len(rows), MAX_PROBE_ROWS)
        effects, ensemble, windows = None, None, None
        with limit_blas_threads():
            if context := self.context_features:
                effects = ContextEffects.fit(
                    specs, rows, context, categorical, self.list_measured_features()
                )
                rows = effects.remove_effects(rows)
            choices = choose_signals(specs, rows, numbers, step)
            profiles = SeasonalProfile.fit_all(specs, rows, choices, step)
            if choices:
                rows = remove_profiles(rows, profiles)
                ensemble, windows = ViewEnsemble.fit(rows, numbers, ends, choices, self.fit_points)
        is_used = np.isin(np.arange(rows.shape[1]), [*categorical, *(c.signal for c in choices)])
        indices = spread_indices(len(rows), MAX_ROW_VIEW_ROWS)
        values = np.where(is_used | (not is_used.any()), rows[indices], np.nan)
        model = self.fit_rows(values, sample.weights[indices], None if is_first else str(dates[-1]))
        row_scores = model.score(rows[indices], "calibrated").score
        row_tails = Tails.fit(
            row_scores[None, None], np.zeros(1), MIN_ROW_WIDTH, is_two_sided=False
        )
        views = FittedViews(effects, profiles, ensemble, row_tails)
        scorer = Scorer(model, FeatureBounds.fit([], rows), NO_REFERENCE, views)
        without_reasons = replace(self, reason_level=0.0)
        return scorer, without_reasons._score_windows(
            scorer, sample.values, numbers, ends, inputs=windows
        )

    def _score_windows(
        self,
        scorer: Scorer[M],
        raw_rows: Floats,
        numbers: Ints,
        ends: Ints,
        earlier_terms: NDArray[np.float32] | None = None,
        inputs: Windows | None = None,
    ) -> ViewScores:
        """Return the scores of the rows at `ends`. `inputs` saves computing the windows again.

        Without the `earlier_terms` of the rows before them, these are training rows, held out.
        """
        views = scorer.views
        assert views is not None
        rows = views.effects.remove_effects(raw_rows) if views.effects else raw_rows
        rows = remove_profiles(rows, views.profiles)
        scores = ViewScores.extend_scores(scorer.model.score(rows[ends], "calibrated"))
        row_z = views.row_tails.compute_z(scores.score[None, None])[0, 0]
        row_z = np.sqrt(2 * row_z + 1) - 1  # its score is a squared distance
        ensemble = views.ensemble
        weight = MAX_ROW_WEIGHT  # no other view sees a category
        has_category = bool(set(self.template.categorical) - set(self.context_features))
        if ensemble and not has_category:
            weight = ensemble.get_weight(ViewKind.ROW, 1)
            signals = ensemble.signals.get_column_features()
            row_z[np.isnan(rows[ends[:, None], signals]).any(axis=1)] = 0.0
        row_terms = weight * compute_terms(row_z)
        totals = scores.score, scores.short_score, scores.sustained_score, scores.window_terms[:, 0]
        for total in totals:
            total[:] = row_terms
        if ensemble:
            if inputs is None:
                values = ensemble.signals.standardize_rows(rows)
                inputs = Windows.from_values(values, numbers, is_held_out=earlier_terms is None)
            terms = scores.window_terms[:0] if earlier_terms is None else earlier_terms
            all_z = ensemble.add_scores(scores, inputs := inputs.select_ends(ends), terms)
            scores.sustained_score[:] += row_terms * has_category  # no window has a category
        is_infinite = np.isinf(rows[ends])
        for total in totals:
            total[is_infinite.any(axis=1)] = INFINITY_SCORE
        if not (requested := self.rank_scores(scorer, scores)).any():
            return scores
        indices = np.flatnonzero(requested)
        if ensemble and inputs:
            top_terms = attribute_views(scores, indices, ensemble, all_z, inputs)
            # Only the view of whole rows sees a category, or an unusual mix of usual values.
            is_hidden = (top_terms < row_terms[indices] / 4) & (row_z[indices] > NORMAL_Z)
            indices = indices[is_hidden | (top_terms == 0)]
            scores.top_features[indices], scores.top_kinds[indices] = -1, ViewKind.ROW
        scorer.model.add_reasons(scores, rows[ends], np.isin(np.arange(len(ends)), indices))
        name_infinite_features(scores, is_infinite)
        scores.top_kinds[is_infinite.any(axis=1)] = ViewKind.ROW
        if rows is not raw_rows:  # a reason states a value as the file has it
            offsets = np.take_along_axis((raw_rows - rows)[ends], scores.top_features, axis=1)
            offsets = np.where(scores.top_kinds <= ViewKind.LEVEL, offsets, 0.0)
            scores.top_values[:] += offsets
            scores.reference_values[:] += np.nan_to_num(offsets)
        return scores
