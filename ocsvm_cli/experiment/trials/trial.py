"""One trial: from a config and a detector to a result, with no side effects."""

import warnings
from collections.abc import Iterator
from dataclasses import dataclass, replace
from time import perf_counter

import numpy as np

from ocsvm_cli.arrays import Bools, Floats
from ocsvm_cli.config.benchmark import SVM_DETECTOR
from ocsvm_cli.config.schema import Config
from ocsvm_cli.errors import FitError, InputError
from ocsvm_cli.experiment.dataset import Dataset, load_dataset
from ocsvm_cli.experiment.evaluation import Detections, summarize_fit
from ocsvm_cli.experiment.trials.results import TrialResult, create_failure
from ocsvm_cli.model.folds import assign_folds
from ocsvm_cli.parallel.threads import limit_blas_threads
from ocsvm_cli.pipeline import ScoringResult, TrainingResult, fit_pipeline, score_reported_rows
from ocsvm_cli.preprocessing.row_hash import RowHashes, hash_rows
lazy from ocsvm_cli.baselines.detector import ReferenceSource
lazy from ocsvm_cli.baselines.external import ExternalDetector
lazy from ocsvm_cli.baselines.predictions import predict_with_baseline

WARM_UP_CONFIG = {"synthetic": {"groups": {"normal": {"rows": 100}}}, "data": {"split": {}}}
_loaded_detectors: set[str] = set()


@dataclass(frozen=True)
class Trial:
    """One detector on the data of one config, with that config's seed."""

    config: Config
    coordinates: TrialResult
    """The columns that identify the trial in its table."""
    detector: str | ExternalDetector = SVM_DETECTOR
    """`SVM_DETECTOR`, the name of a baseline, or another library's class."""
    is_benchmark: bool = False
    """A benchmark reports times, fits a baseline only once, and selects no setting."""
    unsplit: Dataset | None = None
    """The rows of its files. A worker generates other data, so that they need not be sent."""
    error: str | None = None
    """Why the trial cannot be run: its settings are invalid, or its files cannot be read."""

    def repeat_over_seeds(self, count: int) -> Iterator[Trial]:
        """Yield `count` trials whose seeds count up from this one's."""
        for seed in range(self.config.seed, self.config.seed + count):
            config = self.config.model_copy(update={"seed": seed})
            yield replace(self, config=config, coordinates={"seed": seed} | self.coordinates)


def run_trial(trial: Trial) -> TrialResult:
    """Run `trial`. A failure becomes a result with its reason."""
    if trial.is_benchmark and repr(trial.detector) not in _loaded_detectors:
        # One run on a few rows in each process keeps the detector's imports out of the times.
        _loaded_detectors.add(repr(trial.detector))
        run_trial(replace(trial, config=Config.model_validate(WARM_UP_CONFIG), unsplit=None))
    try:
        dataset = load_dataset(trial.config, trial.unsplit)
        run_detector = _run_svm if trial.detector == SVM_DETECTOR else _run_baseline
        return {"status": "ok", "n_train": len(dataset.train)} | run_detector(trial, dataset)
    except (InputError, FitError, MemoryError) as error:
        return create_failure(str(error) or "The trial ran out of memory.")


def _run_svm(trial: Trial, dataset: Dataset) -> TrialResult:
    config, start_time = trial.config, perf_counter()
    training = fit_pipeline(dataset.train, config, calibrate=config.threshold.rule == "calibrated")
    fit_seconds = perf_counter() - start_time
    result = summarize_fit(training) | {"fit_seconds": fit_seconds}
    if config.solver.name == "exact" and not result["converged"]:
        error = f"The exact solver did not reach solver.tol={config.solver.tol:g}."
        result |= create_failure(error)
    if _is_decided_by_certificate(config, dataset, training):
        return result | {"n_test": result["n_rows"], "n_flagged": result["n_outside"]}
    scoring = score_reported_rows(training, dataset.train, dataset.test, reasons=False)
    result["score_seconds"] = perf_counter() - start_time - fit_seconds
    detections = Detections.from_predictions(scoring.source, scoring.predictions)
    if scoring.source.labels is not None and not trial.is_benchmark:
        is_validation = _select_validation_rows(scoring)
        for half, mask in (("validation", is_validation), ("test", ~is_validation)):
            metrics = detections.compute_metrics(mask)
            result |= {f"{half}_{name}": value for name, value in metrics.items()}
    return result | _summarize_detections(detections)


def _run_baseline(trial: Trial, dataset: Dataset) -> TrialResult:
    """Calibrate as `ocsvm run` does; a benchmark of a plain table uses one fit's own scores."""
    config, start_time = trial.config, perf_counter()
    is_plain = not (config.data.start or config.data.end) and dataset.train.entities is None
    reference_source: ReferenceSource = "training" if trial.is_benchmark and is_plain else "folds"
    try:
        with warnings.catch_warnings(action="ignore"), limit_blas_threads():
            table, predictions, fit_seconds = predict_with_baseline(
                trial.detector, config, dataset.train, dataset.test, reference_source
            )
    except InputError, FitError, MemoryError:
        raise
    except Exception as error:  # another library's code may raise any type
        raise FitError(f"{type(error).__name__}: {' '.join(str(error).split())[:300]}") from error
    score_seconds = max(perf_counter() - start_time - fit_seconds, 0.0)
    times = {"fit_seconds": fit_seconds, "score_seconds": score_seconds}
    return times | _summarize_detections(Detections.from_predictions(table, predictions))


def _summarize_detections(detections: Detections) -> TrialResult:
    counts = {"n_test": len(detections.flag), "n_flagged": int(detections.flag.sum())}
    return counts | detections.compute_metrics()


def _is_decided_by_certificate(config: Config, dataset: Dataset, training: TrainingResult) -> bool:
    """Whether the flagged rows are the certificate's `n_outside`, and no metric needs a score."""
    table = dataset.train
    return (
        config.threshold.rule == "boundary"
        and dataset.test is None
        and table.labels is None
        and not (table.is_series or config.data.start or config.data.end)
        and len(training.fits) == 1
        and training.fits[0].record.n_rows == len(table)
        and bool(np.isfinite(training.reported_fit.training.rows).all())
    )


def _select_validation_rows(scoring: ScoringResult) -> Bools:
    """Return half of each class: the earlier half of a time series, else a half keyed by content.

    The seed is not used, or the means over repeats would share rows between the two halves.
    """
    labels, is_time_series = scoring.source.labels, scoring.source.is_series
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
