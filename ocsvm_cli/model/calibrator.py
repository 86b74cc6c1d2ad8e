"""From a fitted local view to a whole model: the other views, and one calibration of all."""

from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from ocsvm_cli.arrays import Floats
from ocsvm_cli.config.model import FitConfig
from ocsvm_cli.model.calibration import Calibration
from ocsvm_cli.model.confirmed import fit_confirmed_rows
from ocsvm_cli.model.fitted_svm import FittedSvm
from ocsvm_cli.model.folds import compute_first_fold_weights, create_reference
from ocsvm_cli.model.global_view import (
    GlobalView,
    create_global_view,
    fit_global_svm,
    fit_global_transform,
)
from ocsvm_cli.model.held_out import reuse_multipliers, score_held_out
from ocsvm_cli.model.hyperparameters import Hyperparameters
from ocsvm_cli.model.model import FittedModel
from ocsvm_cli.model.rank_view import RankView, choose_rank_share, fit_rank_svm
from ocsvm_cli.model.score_maps import fit_surprise_map
from ocsvm_cli.model.svm import fit_svms
from ocsvm_cli.model.training_data import TrainingData
from ocsvm_cli.preprocessing.normal_scores import fit_rank_transform
from ocsvm_cli.preprocessing.row_hash import RowHashes, hash_rows
from ocsvm_cli.preprocessing.transform import fit_preprocessing
from ocsvm_cli.preprocessing.unique_rows import WeightedRows
from ocsvm_cli.preprocessing.whitening import add_partial_whitening
from ocsvm_cli.progress import Progress

MIN_REUSE_NU = 0.5
"""From this ν on, a fold reuses the multipliers of the whole fit."""
MIN_VIEW_ROWS = 5
TIE_TOLERANCE = 1e-9


@dataclass(frozen=True, eq=False)
class Calibrator:
    """`sample` is the reference rows of `training`. The SVMs are fitted on `fit_size` of them."""

    training: TrainingData
    training_hashes: RowHashes
    whole_sample: WeightedRows
    """With the gross outliers, whose values set the ranges of the global view."""
    sample: WeightedRows
    fit_size: int
    config: FitConfig
    hyperparameters: Hyperparameters
    progress: Progress
    fold_svms: list[FittedSvm] = field(default_factory=list)
    """The SVMs that folds have solved so far."""

    @cached_property
    def _fit_sample(self) -> WeightedRows:
        return self.sample.subsample_rows(self.fit_size)

    def calibrate_model(self, model: FittedModel) -> FittedModel:
        """Return `model`, which has its local view alone, with all else that it needs."""
        scores = score_held_out(
            model.local_view,
            lambda subset: self._refit_local_view(model.svms[0], subset),
            self.sample,
            self.fit_size,
            self.config.seed,
        )
        scored = ~np.isnan(scores)
        sample, scores = self.sample.select_rows(scored), scores[scored]
        rows = model.imputer.fill(sample.restore_missing_values())
        is_table = not sample.dated and len(sample) >= MIN_VIEW_ROWS
        has_views = is_table and self.hyperparameters.multiple_views
        has_labels = is_table and self.training.has_confirmed_rows
        if has_views or has_labels:
            surprise = fit_surprise_map(scores, sample.weights)
            model, scores = replace(model, local_surprise=surprise), surprise.map_scores(scores)
        if has_views and (share := choose_rank_share(self._fit_sample)):
            rank_view, rank_scores = self._fit_rank_view(model, share)
            model = replace(model, rank_view=rank_view)
            scores = rank_view.mix_scores(scores, rank_scores)
        training_scores, untied = scores, sample.independent_counts == 1
        if has_views and self.hyperparameters.robust:
            global_view, training_scores = self._fit_global_view(model, sample, scores)
            model = replace(model, global_view=global_view)
            scores = np.where(untied, scores, training_scores)
        stored = untied & self.sample.select_subsample(self.fit_size)[scored]
        if has_labels:
            model = self._add_confirmed_rows(model, sample, rows, training_scores)
            assert model.confirmed is not None
            training_scores = model.confirmed.adjust_scores(training_scores, rows)
            scores = model.confirmed.adjust_scores(scores, rows, held_out=True)
        if self.hyperparameters.adaptive and not sample.dated:
            # A new copy of a tied row must not outrank that row's reference score by fold noise.
            copy_scores = model.score(sample.restore_missing_values()[~untied], "calibrated").score
            scores = scores.copy()
            scores[~untied] = np.fmax(scores[~untied], copy_scores + TIE_TOLERANCE)
            sample, training_scores = _exclude_own_ranks(sample, training_scores)
        elif not (sample.dated or sample.categorical or has_labels):
            stored &= not model.svms[0].kernel.radial  # the own term is all to leave out
        hashes, training_scores = sample.row_hashes[stored], training_scores[stored]
        if has_labels:
            anomaly_hashes, anomaly_scores = self._score_confirmed_anomalies(model)
            hashes = np.r_[hashes, anomaly_hashes]
            training_scores = np.r_[training_scores, anomaly_scores.clip(scores.max() + 1)]
        order, reference = np.argsort(hashes, kind="stable"), create_reference(scores, sample)
        calibration = Calibration(reference, hashes[order], training_scores[order])
        return replace(model, calibration=calibration)

    def _refit_local_view(self, svm: FittedSvm, subset: WeightedRows) -> tuple[FittedSvm, ...]:
        hyperparameters, strength = self.hyperparameters, svm.transform.whitening_strength
        if hyperparameters.adaptive and self.config.model.regimes == 1:
            if hyperparameters.nu >= MIN_REUSE_NU:
                transform = fit_preprocessing(subset, self.config.preprocess)
                if strength is not None:
                    transform = add_partial_whitening(transform, subset, subset.weights, strength)
                return (reuse_multipliers(svm, transform, self._fit_sample, subset),)
            # Scores grow with γ, so another would put them on another scale.
            gamma = svm.kernel.gamma
            hyperparameters = replace(hyperparameters, gamma=gamma, whitening_strength=strength)
        svms = fit_svms(subset, self.config, hyperparameters, self.progress)
        self.fold_svms.extend(svms)
        return svms

    def _fit_rank_view(self, model: FittedModel, share: float) -> tuple[RankView, Floats]:
        """Return the view, and its held-out scores of `sample`."""
        sample, local = self._fit_sample, model.svms[0]
        # The whole fit learns its transform from as many rows as a fold, so their scores compare.
        weights = compute_first_fold_weights(sample, self.config.seed)
        subset = replace(sample, weights=weights, shared_encodings=local.transform.categories)
        transform = fit_rank_transform(subset.select_rows(weights > 0))
        svm = fit_rank_svm(
            sample, transform, local.robust_weights, self.hyperparameters, self.config.solver
        )
        scores = score_held_out(
            replace(model.local_view, svms=(svm,)),
            lambda subset: (reuse_multipliers(svm, fit_rank_transform(subset), sample, subset),),
            self.sample,
            self.fit_size,
            self.config.seed,
        )
        surprise = fit_surprise_map(scores, self.sample.weights)
        return RankView(svm, surprise, share), scores

    def _fit_global_view(
        self, model: FittedModel, sample: WeightedRows, scores: Floats
    ) -> tuple[GlobalView, Floats]:
        weights = self._fit_sample.weights * model.svms[0].robust_weights
        svm = fit_global_svm(
            replace(self._fit_sample, weights=weights),
            fit_global_transform(self.whole_sample),
            self.hyperparameters,
            self.config.solver,
        )
        filled = replace(sample, rows=model.imputer.fill(sample.restore_missing_values()))
        return create_global_view(
            svm, filled, scores, self.training_hashes, self.config.threshold.rate
        )

    def _add_confirmed_rows(
        self, model: FittedModel, sample: WeightedRows, rows: Floats, scores: Floats
    ) -> FittedModel:
        anomalies, normal_rows = (self.training.select_confirmed_rows(label) for label in (1, 0))
        normal_scores = model.score(normal_rows, "calibrated").score
        anomalies, normal_rows = model.imputer.fill(anomalies), model.imputer.fill(normal_rows)
        confirmed = fit_confirmed_rows(sample, rows, scores, anomalies, normal_rows, normal_scores)
        return replace(model, confirmed=confirmed)

    def _score_confirmed_anomalies(self, model: FittedModel) -> tuple[RowHashes, Floats]:
        """Return the hashes and scores of the confirmed anomalies that equal no training row."""
        rows = self.training.select_confirmed_rows(1)
        hashes = hash_rows(model.imputer.fill_optional(rows))
        distinct = ~np.isin(hashes, self.training_hashes)
        return hashes[distinct], model.score(rows[distinct], "calibrated").score


def _exclude_own_ranks(sample: WeightedRows, scores: Floats) -> tuple[WeightedRows, Floats]:
    """Rank each training row among the others: it is both the query and a part of the reference.

    An untied score rises by one ulp. Equal rows with the top score lose one copy in the reference.
    """
    _, indices, counts = np.unique(scores, return_inverse=True, return_counts=True)
    copies = sample.independent_counts
    remaining = copies - ((scores == scores.max(initial=-np.inf)) & (copies > 1))
    weights = sample.weights * remaining / copies
    raised = np.where(counts[indices] == 1, np.nextafter(scores, np.inf), scores)
    return replace(sample, weights=weights, independent_counts=remaining), raised
