"""Fitting a model. Every command and both Python classes come through `fit_model`."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ocsvm_cli.arrays import Ints
from ocsvm_cli.config.model import FitConfig
from ocsvm_cli.errors import InputError
from ocsvm_cli.formatting import format_count
from ocsvm_cli.model.calibrator import Calibrator
from ocsvm_cli.model.contamination import GroupDescriber, describe_top_cluster, remove_contamination
from ocsvm_cli.model.fitted_svm import FittedSvm
from ocsvm_cli.model.folds import (
    MAX_CALIBRATION_ROWS,
)
from ocsvm_cli.model.hyperparameters import resolve_hyperparameters
from ocsvm_cli.model.missing_values import select_probes
from ocsvm_cli.model.model import FittedModel
from ocsvm_cli.model.svm import fit_svms
from ocsvm_cli.model.training_data import TrainingData
from ocsvm_cli.parallel.threads import limit_blas_threads
from ocsvm_cli.preprocessing.mean_matching import impute_by_mean_matching
from ocsvm_cli.preprocessing.unique_rows import WeightedRows
from ocsvm_cli.progress import Progress, skip_progress
from ocsvm_cli.solver import Certificate, TracePoint

MAX_FIT_ROWS = 4000
"""With γ left to `auto`, further undated rows only calibrate: a fit costs the rows squared."""
MAX_REFERENCE_ROWS = 50_000
REFERENCE_FRACTION = 0.05
"""Of a large file, so that the smallest p-value falls with its size, as `threshold.fdr` needs."""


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
    def support(self) -> Ints:
        """The index of each support vector in the training data, regime after regime."""
        return np.concatenate([svm.source_indices for svm in self.model.svms])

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
    hyperparameters = resolve_hyperparameters(config)
    model_config = config.model
    if training.has_confirmed_rows and config.threshold.rule != "calibrated":
        raise InputError("Confirmed rows change p-values, so they need threshold.rule=calibrated.")
    draws_subsets = calibrate or hyperparameters.adaptive or model_config.regimes > 1
    with limit_blas_threads():
        sample, imputer = training.prepare_sample(
            deduplicate=draws_subsets
            or model_config.trim not in ("auto", 0)
            or config.solver.name != "exact"
        )
        notes, distinct_count = _describe_unused_rows(training, sample), len(sample)
        row_hashes, row_count = sample.row_hashes, int(sample.duplicate_counts.sum())
        fit_size = MAX_FIT_ROWS if hyperparameters.adaptive and not sample.dated else len(sample)
        if len(sample) > fit_size:
            reference_size = min(int(REFERENCE_FRACTION * len(sample)), MAX_REFERENCE_ROWS)
            sample = sample.subsample_rows(max(reference_size, MAX_CALIBRATION_ROWS))
        describer = GroupDescriber(sample, row_count, training.feature_names)
        kept, outliers, clusters = remove_contamination(describer, config, hyperparameters)
        whole_sample, sample = sample, impute_by_mean_matching(kept, config.seed)
        fit_sample = sample.subsample_rows(fit_size)
        if distinct_count > fit_size:
            notes.append(
                f"With model.gamma left to auto, the fit uses a sample of {len(fit_sample):,} of "
                f"the {distinct_count:,} distinct rows, and {len(sample):,} calibrate it."
            )
        svms = fit_svms(fit_sample, config, hyperparameters, progress)
        probes = None if training.requires_complete_rows else select_probes(fit_sample)
        model = FittedModel(imputer, svms, None, probes, None if sample.dated else config.threshold)
        fold_svms: list[FittedSvm] = []
        if calibrate:
            calibrator = Calibrator(
                training,
                row_hashes,
                whole_sample,
                sample,
                fit_size,
                config,
                hyperparameters,
                progress,
            )
            model, fold_svms = calibrator.calibrate_model(model), calibrator.fold_svms
        groups = (*outliers, *(clusters or describe_top_cluster(describer, model)))
        notes += _describe_confirmed_rows(model, training)
    solved = [*svms, *model.view_svms.values(), *fold_svms]
    converged = all(svm.certificate.converged for svm in solved)
    return FitResult(model, converged, (*groups, *notes), groups)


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


def _describe_unused_rows(training: TrainingData, sample: WeightedRows) -> list[str]:
    count = len(training.rows) - int(sample.duplicate_counts.sum())
    count -= 0 if training.confirmed is None else int(np.count_nonzero(training.confirmed == 1))
    if not count:
        return []
    cause = "a missing or infinite value"
    if not training.requires_complete_rows:
        cause = "an infinity or no values"
    weight_cause = "" if training.weights is None else ", or weight 0"
    return [f"Training left out {format_count(count, 'row')} with {cause}{weight_cause}."]
