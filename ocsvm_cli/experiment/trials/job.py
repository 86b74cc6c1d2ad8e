"""The unit of work that a thread, a process or a cluster worker receives."""

from contextlib import suppress
from dataclasses import dataclass, replace

from ocsvm_cli.baselines.external import ExternalDetector
from ocsvm_cli.config.benchmark import SVM_DETECTOR
from ocsvm_cli.config.loading import dump_trial_settings
from ocsvm_cli.config.schema import Config
from ocsvm_cli.errors import FitError, InputError
from ocsvm_cli.experiment.dataset import (
    Dataset,
    load_dataset,
    load_unsplit_dataset,
    split_dataset,
)
from ocsvm_cli.experiment.manifest import read_library_version
from ocsvm_cli.experiment.trials.result import TrialResult, create_failed_result
from ocsvm_cli.experiment.trials.svm_trial import run_svm_trial
from ocsvm_cli.files import hash_json
from ocsvm_cli.version import __version__
lazy from ocsvm_cli.experiment.trials.baseline_trial import run_baseline_trial

WARM_UP_CONFIG = {"synthetic": {"groups": {"normal": {"rows": 100}}}, "data": {"split": {}}}
MIN_THREADED_ROWS = 5000
"""From this size on, a fit spends 70% to 90% of its time in compiled code, without the GIL."""
_loaded_detectors: set[str] = set()


@dataclass(frozen=True)
class Trial:
    """One detector on the data of one config, with that config's seed."""

    config: Config
    detector: str | ExternalDetector = SVM_DETECTOR
    """`SVM_DETECTOR`, the name of a baseline, or another library's class."""
    is_benchmark: bool = False
    """A benchmark reports times, and fits a baseline once; see `run_baseline_trial`."""


@dataclass(frozen=True)
class TrialJob:
    """A trial with its data."""

    trial: Trial
    unsplit: Dataset | None
    """None for generated data, which the worker generates so that they need not be sent."""

    @property
    def releases_gil(self) -> bool:
        """Whether this is one large fit of the compiled solver."""
        return (
            self.trial.detector == SVM_DETECTOR
            and self.trial.config.solver.name == "exact"
            and not self.trial.is_benchmark
            and self.unsplit is not None
            and len(self.unsplit.train) >= MIN_THREADED_ROWS
            and not self.unsplit.train.is_series
            and self.unsplit.train.entities is None
        )

    def compute_key(self) -> str:
        """Return a digest of all that decides the result: settings, data and code versions."""
        trial, detector = self.trial, self.trial.detector
        code = [__version__]
        if detector != SVM_DETECTOR:
            code.append(read_library_version("scikit-learn"))
        if isinstance(detector, ExternalDetector):
            code.append(detector.code_digest)
        data_digest = self.unsplit and self.unsplit.digest
        settings = [dump_trial_settings(trial.config), repr(detector), trial.is_benchmark]
        return hash_json(settings, data_digest, code)[:32]


def run_trial_job(job: TrialJob) -> TrialResult:
    """Run one trial. A failure becomes a result with its reason, and nothing is written."""
    trial = job.trial
    try:
        dataset = split_dataset(job.unsplit or load_unsplit_dataset(trial.config), trial.config)
        if trial.is_benchmark:
            _load_detector_code(trial)
        return _run_detector(trial, dataset)
    except (InputError, FitError, MemoryError) as error:
        return create_failed_result(str(error) or "The trial ran out of memory.")


def _run_detector(trial: Trial, dataset: Dataset) -> TrialResult:
    if trial.detector == SVM_DETECTOR:
        return run_svm_trial(trial.config, dataset)
    use_folds = not trial.is_benchmark
    return run_baseline_trial(trial.detector, trial.config, dataset, use_folds=use_folds)


def _load_detector_code(trial: Trial) -> None:
    """Run a detector once per process on a few rows, so that no time includes its imports."""
    if repr(trial.detector) not in _loaded_detectors:
        _loaded_detectors.add(repr(trial.detector))
        config = Config.model_validate(WARM_UP_CONFIG)
        with suppress(InputError, FitError):
            _run_detector(replace(trial, config=config), load_dataset(config))
