"""One trial of a built-in baseline or of another library's detector."""

import warnings
from time import perf_counter

from ocsvm_cli.baselines.external import ExternalDetector
from ocsvm_cli.baselines.predictions import predict_with_baseline
from ocsvm_cli.config.schema import Config
from ocsvm_cli.errors import FitError, InputError
from ocsvm_cli.experiment.dataset import Dataset
from ocsvm_cli.experiment.table_metrics import compute_table_metrics
from ocsvm_cli.experiment.trials.result import TrialResult
from ocsvm_cli.parallel.threads import limit_blas_threads


def run_baseline_trial(
    detector: str | ExternalDetector, config: Config, dataset: Dataset, *, use_folds: bool
) -> TrialResult:
    """Fit `detector` on the features that the One-Class SVM gets, and compute its metrics.

    With `use_folds`, and for time series and entities, it is calibrated as in `ocsvm run`.
    Otherwise it is fitted once, and its own training scores set its threshold.
    """
    train, start_time = dataset.train, perf_counter()
    has_period = config.data.start is not None or config.data.end is not None
    use_folds |= has_period or train.entities is not None
    try:
        with warnings.catch_warnings(action="ignore"), limit_blas_threads():
            scored, predictions, fit_seconds = predict_with_baseline(
                detector, config, train, dataset.test, "folds" if use_folds else "training"
            )
    except InputError, FitError, MemoryError:
        raise
    except Exception as error:  # another library's code may raise any type
        raise FitError(f"{type(error).__name__}: {' '.join(str(error).split())[:300]}") from error
    score_seconds = max(perf_counter() - start_time - fit_seconds, 0.0)
    flags = predictions.flag
    return TrialResult(
        status="ok",
        n_train=len(train),
        n_test=len(flags),
        n_flagged=int(flags.sum()),
        metrics={} if scored.labels is None else compute_table_metrics(scored, predictions),
        fit_seconds=fit_seconds,
        score_seconds=score_seconds,
    )
