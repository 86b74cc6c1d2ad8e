"""One trial of the One-Class SVM: from a config and its data to a result, with no side effects."""

from dataclasses import asdict
from time import perf_counter

import numpy as np

from ocsvm_cli.arrays import Bools, Floats
from ocsvm_cli.config.schema import Config
from ocsvm_cli.experiment.dataset import Dataset
from ocsvm_cli.experiment.table_metrics import compute_table_metrics
from ocsvm_cli.experiment.trials.result import FitStatistics, TrialResult
from ocsvm_cli.model.folds import assign_folds
from ocsvm_cli.pipeline import ScoringResult, TrainingResult, fit_pipeline, score_reported_rows
from ocsvm_cli.preprocessing.row_hash import RowHashes, hash_rows
from ocsvm_cli.progress import Progress, skip_progress


def fit_and_score(
    config: Config,
    dataset: Dataset,
    progress: Progress = skip_progress,
    *,
    with_reasons: bool = True,
) -> tuple[TrainingResult, ScoringResult]:
    """Fit and score `dataset`. Without `with_reasons`, skip reasons and unused p-values."""
    calibrate = with_reasons or config.threshold.rule == "calibrated"
    training = fit_pipeline(dataset.train, config, progress, calibrate=calibrate)
    tables = dataset.train, dataset.test
    return training, score_reported_rows(training, *tables, progress, reasons=with_reasons)


def run_svm_trial(config: Config, dataset: Dataset) -> TrialResult:
    """Fit the One-Class SVM of `config`, and compute its metrics."""
    start_time = perf_counter()
    training = fit_pipeline(dataset.train, config, calibrate=config.threshold.rule == "calibrated")
    fit_seconds = perf_counter() - start_time
    fit = FitStatistics.model_validate(summarize_fit(training))
    result = TrialResult(status="ok", fit=fit, n_train=len(dataset.train), fit_seconds=fit_seconds)
    if config.solver.name == "exact" and not fit.converged:
        error = f"The exact solver did not reach solver.tol={config.solver.tol:g}."
        result = result.model_copy(update={"status": "failed", "error": error})
    if _is_decided_by_certificate(config, dataset, training):
        return result.model_copy(update={"n_test": fit.n_rows, "n_flagged": fit.n_outside})
    start_time = perf_counter()
    scoring = score_reported_rows(training, dataset.train, dataset.test, reasons=False)
    score_seconds = perf_counter() - start_time
    predictions = scoring.predictions
    result = result.model_copy(
        update={
            "n_test": len(predictions.flag),
            "n_flagged": int(predictions.flag.sum()),
            "score_seconds": score_seconds,
        }
    )
    if scoring.features.labels is None:
        return result
    is_validation = _select_validation_rows(scoring)
    subsets: dict[str, Bools | None] = {
        "metrics": None,
        "validation_metrics": is_validation,
        "test_metrics": ~is_validation,
    }
    return result.model_copy(
        update={
            name: compute_table_metrics(scoring.source, predictions, mask)
            for name, mask in subsets.items()
        }
    )


def summarize_fit(training: TrainingResult) -> dict[str, float]:
    """Return the hyperparameters and the certificate of the last fit, as in summary.json."""
    record = training.fits[-1].record
    hyperparameters = {"nu": record.nu, "gamma": record.gamma, "n_rows": record.n_rows}
    return hyperparameters | asdict(record) | {"converged": training.pipeline.converged}


def _is_decided_by_certificate(config: Config, dataset: Dataset, training: TrainingResult) -> bool:
    """Whether the flagged rows are the certificate's `n_outside`, and no metric needs a score."""
    table = dataset.train
    return (
        config.threshold.rule == "boundary"
        and dataset.test is None
        and table.labels is None
        and not table.is_series
        and config.data.start is None
        and config.data.end is None
        and len(training.fits) == 1
        and training.fits[0].record.n_rows == len(table)
        and bool(np.isfinite(training.reported_fit.training.rows).all())
    )


def _select_validation_rows(scoring: ScoringResult) -> Bools:
    """Return half of each class: the earlier half of a time series, else a half keyed by content.

    The seed is not used, or the means over repeats would share rows between the two halves.
    """
    labels, is_time_series = scoring.features.labels, scoring.features.is_series
    is_validation = np.zeros(len(scoring.rows), bool)
    for label in (0, 1):
        indices = np.flatnonzero(labels == label)
        keys = indices if is_time_series else _hash_rounded_rows(scoring.rows[indices])
        unique_keys, inverse = np.unique(keys, return_inverse=True)
        folds = assign_folds(len(unique_keys), 0, dated=is_time_series, folds=2)
        is_validation[indices] = folds[inverse] == 0
    return is_validation


def _hash_rounded_rows(rows: Floats) -> RowHashes:
    """Hash rows without their last digits, in which generated rows differ between processors."""
    finite = np.nan_to_num(rows, posinf=0.0, neginf=0.0)
    mantissas, exponents = np.frexp(finite - finite.min(axis=0, initial=np.inf))
    return hash_rows(np.ldexp(mantissas.round(7), exponents))
