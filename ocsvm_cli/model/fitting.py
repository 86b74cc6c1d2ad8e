"""Fitting a model. Every command and both Python classes come through `fit_model`."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ocsvm_cli.config.model import FitConfig
from ocsvm_cli.errors import InputError
from ocsvm_cli.model.model import FittedModel
from ocsvm_cli.model.svm_view import select_probes
from ocsvm_cli.model.training_data import TrainingData
from ocsvm_cli.parallel.threads import limit_blas_threads
from ocsvm_cli.progress import Progress, skip_progress
from ocsvm_cli.solver import Certificate, TracePoint
lazy from ocsvm_cli.model.calibrator import calibrate_model
lazy from ocsvm_cli.model.samples import Samples
lazy from ocsvm_cli.model.separated_rows import find_compact_cluster
lazy from ocsvm_cli.model.svm import SvmFitter

TOP_FRACTION = 0.1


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
        fitter = SvmFitter(config, progress)
        samples = Samples(training, fitter, calibrate)
        svms = fitter.fit_regimes(samples.fitted)
        threshold = None if training.dated else config.threshold
        model = FittedModel(samples.imputer, svms, None, select_probes(samples.fitted), threshold)
        if calibrate:
            model = calibrate_model(model, samples, fitter)
        cluster_notes = samples.cluster_notes or _describe_top_cluster(model, samples)
    groups = (*samples.outlier_notes, *cluster_notes)
    notes = (*groups, *samples.describe_unused_rows(), *_describe_confirmed_rows(model, training))
    return FitResult(model, fitter.converged, notes, groups)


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
