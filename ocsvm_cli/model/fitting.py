"""Fitting a model. Every command and both Python classes come through `fit_model`."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from ocsvm_cli.arrays import Floats
from ocsvm_cli.config.model import FitConfig
from ocsvm_cli.errors import InputError
from ocsvm_cli.model.calibration import Calibration
from ocsvm_cli.model.confirmed import fit_confirmed_rows
from ocsvm_cli.model.folds import create_reference
from ocsvm_cli.model.global_view import fit_global_view
from ocsvm_cli.model.model import FittedModel
from ocsvm_cli.model.rank_view import choose_rank_share, fit_rank_view
from ocsvm_cli.model.score_maps import fit_surprise_map
from ocsvm_cli.model.svm_view import select_probes
from ocsvm_cli.model.training_data import TrainingData
from ocsvm_cli.parallel.threads import limit_blas_threads
from ocsvm_cli.preprocessing.row_hash import hash_rows
from ocsvm_cli.preprocessing.unique_rows import WeightedRows
from ocsvm_cli.progress import Progress, skip_progress
from ocsvm_cli.solver import Certificate, TracePoint
lazy from ocsvm_cli.model.samples import Samples
lazy from ocsvm_cli.model.separated_rows import find_compact_cluster
lazy from ocsvm_cli.model.svm import SvmTrainer

MIN_VIEW_ROWS = 5
TIE_TOLERANCE = 1e-9
TOP_FRACTION = 0.1
"""The training rows among which a cluster near the median is sought."""


@dataclass(frozen=True)
class FitRecord(Certificate):
    """One SVM's certificate and settings. Its `converged` covers the calibration's fits too."""

    nu: float
    gamma: float
    n_rows: int


@dataclass(frozen=True, eq=False)
class FitResult:
    """A model, whether all of its fits converged, and what the user should know about them."""

    model: FittedModel
    converged: bool
    notes: tuple[str, ...]
    groups: tuple[str, ...] = ()
    """The notes that name training rows which lie apart from the others."""

    @property
    def trace(self) -> Sequence[TracePoint]:
        return self.model.svms[-1].trace

    def list_records(self) -> list[FitRecord]:
        """Return a record for each regime, with the field names of summary.json."""
        return [
            FitRecord(
                **vars(svm.certificate) | {"converged": self.converged},
                nu=svm.nu,
                gamma=svm.kernel.gamma,
                n_rows=svm.n_rows,
            )
            for svm in self.model.svms
        ]


def fit_model(
    training: TrainingData,
    config: FitConfig,
    progress: Progress = skip_progress,
    *,
    calibrate: bool = True,
) -> FitResult:
    """Fit a model on `training`. Without `calibrate`, it gives scores but no p-values."""
    if training.has_confirmed_rows and config.threshold.rule != "calibrated":
        raise InputError("Confirmed rows change p-values, so they need threshold.rule=calibrated.")
    with limit_blas_threads():
        trainer = SvmTrainer(config, progress)
        samples = Samples(training, trainer, calibrate)
        svms = trainer.fit_regimes(samples.fitted)
        threshold = None if training.dated else config.threshold
        model = FittedModel(samples.imputer, svms, None, select_probes(samples.fitted), threshold)
        if calibrate:
            model = _calibrate_model(model, samples, trainer)
        cluster_notes = samples.cluster_notes or _describe_top_cluster(model, samples)
    groups = (*samples.outlier_notes, *cluster_notes)
    notes = (*groups, *samples.describe_unused_rows(), *_describe_confirmed_rows(model, training))
    return FitResult(model, trainer.converged, notes, groups)


def _calibrate_model(model: FittedModel, samples: Samples, trainer: SvmTrainer) -> FittedModel:
    """Return `model`, which has its local view alone, with its other views and its calibration.

    The held-out scores become the reference. The model also stores them for the training rows
    that have influenced more than their own kernel term.
    """
    local, training = model.svms[0], samples.training
    refit = partial(trainer.fit_fold, local, samples.fitted)
    scores = samples.score_held_out(model.local_view, refit)
    scored = ~np.isnan(scores)
    sample = samples.reference.select_rows(scored)
    scores = scores[scored]
    model, scores, training_scores = _add_views(model, samples, trainer, sample, scores)
    untied, has_labels = sample.independent_counts == 1, model.confirmed is not None
    stored = untied & samples.reference.select_subsample(samples.fit_size)[scored]
    if trainer.adaptive and not sample.dated:
        # A new copy of a tied row must not outrank that row's reference score by fold noise.
        copy_scores = model.score(sample.restore_missing_values()[~untied], "calibrated").score
        scores[~untied] = np.fmax(scores[~untied], copy_scores + TIE_TOLERANCE)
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


def _add_views(
    model: FittedModel, samples: Samples, trainer: SvmTrainer, sample: WeightedRows, scores: Floats
) -> tuple[FittedModel, Floats, Floats]:
    """Return the whole model, and the scores of `sample` as new rows and as training rows.

    `scores` are held out under the local view. Each other view's fit returns its own.
    """
    is_table = not sample.dated and len(sample) >= MIN_VIEW_ROWS
    has_views = is_table and trainer.multiple_views
    has_labels = is_table and samples.training.has_confirmed_rows
    if has_views or has_labels:
        surprise = fit_surprise_map(scores, sample.weights)
        model, scores = replace(model, local_surprise=surprise), surprise.map_scores(scores)
    if has_views and (share := choose_rank_share(samples.fitted)):
        rank_view, rank_scores = fit_rank_view(samples, trainer, model.local_view, share)
        model = replace(model, rank_view=rank_view)
        scores = rank_view.mix_scores(scores, rank_scores)
    rows = model.imputer.fill_missing(sample.restore_missing_values())
    training_scores = scores.copy()
    if has_views and trainer.robust:
        view, training_scores = fit_global_view(samples, trainer, model.svms[0], rows, scores)
        model = replace(model, global_view=view)
        scores = np.where(sample.independent_counts == 1, scores, training_scores)
    if has_labels:
        confirmed = fit_confirmed_rows(model, samples.training, sample, rows, training_scores)
        model = replace(model, confirmed=confirmed)
        training_scores = confirmed.adjust_scores(training_scores, rows)
        scores = confirmed.adjust_scores(scores, rows, held_out=True)
    return model, scores, training_scores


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


def _describe_top_cluster(model: FittedModel, samples: Samples) -> list[str]:
    """Name the largest cluster among the top training rows, which may lie near the median."""
    if model.global_view is None or (calibration := model.calibration) is None:
        return []
    is_top = calibration.reference.compute_p_values(calibration.held_out_scores) <= TOP_FRACTION
    top = np.flatnonzero(np.isin(samples.whole.row_hashes, calibration.row_hashes[is_top]))
    svm = model.global_view.svm
    members = find_compact_cluster(svm.transform.apply(samples.whole.rows), svm.kernel, top)
    return [] if members is None else [samples.describe_cluster(members)]


def describe_views(model: FittedModel) -> list[str]:
    """Return a sentence for each view beside the local one."""
    sentences = []
    if model.rank_view is not None:
        sentences.append(
            f"A second One-Class SVM, on the columns' ranks, gives {model.rank_view.share:.0%} of "
            "each score: the more the columns depart from Gaussian, the more."
        )
    if model.global_view is not None:
        sentences.append(
            "Training rows are also ranked by a One-Class SVM with a wide kernel, so that a group "
            "of anomalies shows. For the local view alone, set model.views=local."
        )
    return sentences


def _describe_confirmed_rows(model: FittedModel, training: TrainingData) -> list[str]:
    if not training.has_confirmed_rows:
        return []
    anomaly_count, normal_count = (len(training.select_confirmed_rows(label)) for label in (1, 0))
    if model.confirmed is None:
        return ["There are too few training rows to learn from the confirmed rows."]
    return [
        f"The model learns from confirmed rows: {anomaly_count:,} anomalous, which count neither "
        f"in the fit nor in the p-values, and {normal_count:,} normal. Metrics leave both out."
    ]
