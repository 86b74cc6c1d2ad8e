"""From a fitted local view to a whole model: the other views, and one calibration of all.

Each step returns its part of the model with the held-out scores of the reference rows. Those
become the reference, and the model stores them for the training rows that it cannot rescore.
"""

from dataclasses import replace
from functools import partial

import numpy as np

from ocsvm_cli.arrays import Floats
from ocsvm_cli.model.calibration import Calibration
from ocsvm_cli.model.confirmed import fit_confirmed_rows
from ocsvm_cli.model.folds import create_reference
from ocsvm_cli.model.global_view import fit_global_view
from ocsvm_cli.model.model import FittedModel
from ocsvm_cli.model.rank_view import choose_rank_share, fit_rank_view
from ocsvm_cli.model.samples import Samples
from ocsvm_cli.model.score_maps import fit_surprise_map
from ocsvm_cli.model.svm import SvmFitter
from ocsvm_cli.preprocessing.row_hash import hash_rows
from ocsvm_cli.preprocessing.unique_rows import WeightedRows

MIN_VIEW_ROWS = 5
TIE_TOLERANCE = 1e-9


def calibrate_model(model: FittedModel, samples: Samples, fitter: SvmFitter) -> FittedModel:
    """Return `model`, which has its local view alone, with all else that it needs."""
    local, training = model.svms[0], samples.training
    refit = partial(fitter.fit_fold, local, samples.fitted)
    scores = samples.score_held_out(model.local_view, refit)
    scored = ~np.isnan(scores)
    sample, scores = samples.reference.select_rows(scored), scores[scored]
    queries, untied = sample.restore_missing_values(), sample.independent_counts == 1
    is_table = not sample.dated and len(sample) >= MIN_VIEW_ROWS
    has_views = is_table and fitter.multiple_views
    has_labels = is_table and training.has_confirmed_rows
    if has_views or has_labels:
        surprise = fit_surprise_map(scores, sample.weights)
        model, scores = replace(model, local_surprise=surprise), surprise.map_scores(scores)
    if has_views and (share := choose_rank_share(samples.fitted)):
        rank_view, rank_scores = fit_rank_view(samples, fitter, model.local_view, share)
        model = replace(model, rank_view=rank_view)
        scores = rank_view.mix_scores(scores, rank_scores)
    # From here on, a row has one score as a new row, for the reference, and one as a training row.
    rows, training_scores = model.imputer.fill(queries), scores
    if has_views and fitter.robust:
        global_view, training_scores = fit_global_view(samples, fitter, local, rows, scores)
        model = replace(model, global_view=global_view)
        scores = np.where(untied, scores, training_scores)
    if has_labels:
        confirmed = fit_confirmed_rows(model, training, sample, rows, training_scores)
        model = replace(model, confirmed=confirmed)
        training_scores = confirmed.adjust_scores(training_scores, rows)
        scores = confirmed.adjust_scores(scores, rows, held_out=True)
    stored = untied & samples.reference.select_subsample(samples.fit_size)[scored]
    if fitter.adaptive and not sample.dated:
        # A new copy of a tied row must not outrank that row's reference score by fold noise.
        copy_scores = np.full(len(sample), np.nan)
        copy_scores[~untied] = model.score(queries[~untied], "calibrated").score
        scores = np.fmax(scores, copy_scores + TIE_TOLERANCE)
        sample, training_scores = _exclude_own_ranks(sample, training_scores)
    elif not (sample.dated or sample.categorical or has_labels):
        stored &= not local.kernel.radial  # the own term is all to leave out
    hashes, training_scores = sample.row_hashes[stored], training_scores[stored]
    if has_labels:  # a confirmed anomaly that equals no training row outranks the reference
        anomalies = training.select_confirmed_rows(1)
        anomaly_hashes = hash_rows(model.imputer.fill_optional(anomalies))
        anomaly_scores = model.score(anomalies, "calibrated").score.clip(scores.max() + 1)
        distinct = ~np.isin(anomaly_hashes, samples.row_hashes)
        hashes = np.r_[hashes, anomaly_hashes[distinct]]
        training_scores = np.r_[training_scores, anomaly_scores[distinct]]
    order, reference = np.argsort(hashes, kind="stable"), create_reference(scores, sample)
    return replace(model, calibration=Calibration(reference, hashes[order], training_scores[order]))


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
