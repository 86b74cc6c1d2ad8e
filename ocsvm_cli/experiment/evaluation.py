"""One fit, the baselines and the exact solution that it is compared with, and their metrics."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Self

import numpy as np

from ocsvm_cli.arrays import Bools, Floats, Ints
from ocsvm_cli.config.model import SolverConfig
from ocsvm_cli.config.schema import Config
from ocsvm_cli.errors import FitError, InputError
from ocsvm_cli.experiment.dataset import Dataset
from ocsvm_cli.metrics import Metrics
from ocsvm_cli.metrics.ranking import compute_metrics
from ocsvm_cli.metrics.vus_pr import compute_vus_pr, estimate_buffer_length
from ocsvm_cli.model.fitting import FitRecord
from ocsvm_cli.model.scores import Predictions
from ocsvm_cli.pipeline import ScoringResult, TrainingResult, fit_pipeline, score_reported_rows
from ocsvm_cli.progress import Progress
from ocsvm_cli.tables.table import Table
lazy from ocsvm_cli.baselines.predictions import predict_with_baseline
lazy from ocsvm_cli.timeseries.views.scores import compute_smoothed_scores

MAX_KINDS = 50


@dataclass(frozen=True, eq=False)
class Detections:
    """The part of a detector's predictions for the rows of `table` that is compared."""

    table: Table
    score: Floats
    flag: Bools
    smoothed_score: Floats | None
    """None unless `table` is a time series."""

    @classmethod
    def from_predictions(cls, table: Table, predictions: Predictions) -> Self:
        scores, smoothed = predictions.scores, None
        if table.is_series:
            smoothed = np.empty(len(table))
            for rows in _list_entity_rows(table):
                smoothed[rows] = compute_smoothed_scores(scores.select_rows(rows))
        # The copy lets the other arrays of `scores` be freed, which share its buffer.
        return cls(table, scores.score.copy(), predictions.flag, smoothed)

    def compute_metrics(self, subset: Bools | None = None) -> Metrics:
        """Return the metrics of `subset`, or of all rows with VUS-PR; without labels, none."""
        if (labels := self.table.labels) is None:
            return {}
        if subset is not None:
            return compute_metrics(np.where(subset, labels, np.nan), self.score, self.flag)
        metrics = compute_metrics(labels, self.score, self.flag)
        if self.smoothed_score is not None:
            series = list(self._iter_labelled_series(labels))
            for name, scores in (("vus_pr", self.score), ("smoothed_vus_pr", self.smoothed_score)):
                areas = [compute_vus_pr(labels[rows] == 1, scores[rows], n) for rows, n in series]
                metrics[name] = float(np.mean(areas)) if areas else None
        return metrics

    def _iter_labelled_series(self, labels: Floats) -> Iterator[tuple[Ints, int]]:
        """Yield the labelled rows of each entity with both classes, and its buffer length."""
        first_column = next(iter(self.table.columns.values()))
        indices = np.arange(len(labels))
        for rows in _list_entity_rows(self.table):
            labelled = indices[rows][~np.isnan(labels[rows])]
            if (is_anomaly := labels[labelled] == 1).any() and not is_anomaly.all():
                yield labelled, estimate_buffer_length(first_column[rows])


@dataclass(eq=False)
class Evaluation:
    """The results of every detector of a run, on the same rows."""

    config: Config
    scored: ScoringResult
    trained: TrainingResult | None = None
    """None where a saved model has scored the rows."""
    has_test_rows: bool = True
    exact_fit: TrainingResult | None = None
    """The same problem solved exactly, where a tutorial's solver was asked for."""
    warnings: dict[str, str] = field(default_factory=dict)
    """The errors of the baselines that failed."""

    def __post_init__(self) -> None:
        svm = Detections.from_predictions(self.scored.source, self.scored.predictions)
        self.detectors = {"ocsvm": svm}

    @cached_property
    def metrics(self) -> dict[str | None, dict[str, Metrics]]:
        """By kind of anomaly, against the normal rows alone, then by detector. None is all rows."""
        labels, groups = self.scored.source.labels, self.scored.source.groups
        if labels is None:
            return {}
        subsets: dict[str | None, Bools | None] = {None: None}
        kinds = [] if groups is None else list(dict.fromkeys(groups[labels == 1].tolist()))
        if len(kinds) <= MAX_KINDS:
            subsets |= {kind: (labels == 0) | (groups == kind) for kind in kinds}
        return {
            kind: {name: each.compute_metrics(mask) for name, each in self.detectors.items()}
            for kind, mask in subsets.items()
        }


def evaluate_detectors(config: Config, dataset: Dataset, progress: Progress) -> Evaluation:
    """Run the One-Class SVM, the exact solver if another was asked for, and the baselines."""
    train, test = dataset.train, dataset.test
    baseline_results = None
    # They run first, so that the next walk reuses their memory. Too many entities are refused by
    # `fit_pipeline` only, which must then not wait for them.
    if train.is_series and train.entities is None:
        with suppress(InputError):  # `fit_pipeline` raises it too, and names the file
            baseline_results = _run_baselines(config, dataset, progress)
    trained = fit_pipeline(train, config, progress)
    scored = score_reported_rows(trained, train, test, progress)
    evaluation = Evaluation(config, scored, trained, has_test_rows=test is not None)
    if config.solver.name != "exact":
        exact_config = config.model_copy(update={"solver": SolverConfig()})
        calibrate = config.threshold.rule == "calibrated"
        evaluation.exact_fit = fit_pipeline(train, exact_config, progress, calibrate=calibrate)
        exact = score_reported_rows(evaluation.exact_fit, train, test, progress, reasons=False)
        evaluation.detectors["ocsvm_exact"] = Detections.from_predictions(
            scored.source, exact.predictions
        )
    baselines, evaluation.warnings = baseline_results or _run_baselines(config, dataset, progress)
    evaluation.detectors |= baselines
    return evaluation


def _run_baselines(
    config: Config, dataset: Dataset, progress: Progress
) -> tuple[dict[str, Detections], dict[str, str]]:
    """Return the results of the baselines, and a warning for each one that failed."""
    detectors: dict[str, Detections] = {}
    errors = []
    table = dataset.scored
    if table.is_series and table.labels is None and table.dates is None:
        return {}, {}  # neither metrics nor alarms by year would show a baseline
    for index, name in enumerate(config.baselines):
        progress("Baselines", index / len(config.baselines))
        try:
            result = predict_with_baseline(name, config, dataset.train, dataset.test)
            detectors[name] = Detections.from_predictions(result.table, result.predictions)
            del result  # a walk's scores would stay in memory during the next one
        except FitError as error:
            errors.append(str(error))
    return detectors, {f"baseline_{number}": each for number, each in enumerate(errors, 1)}


def flatten_record(record: FitRecord) -> dict[str, Any]:
    """Return the hyperparameters and then the certificate of `record`."""
    return {"nu": record.nu, "gamma": record.gamma, "n_rows": record.n_rows} | vars(record)


def summarize_fit(trained: TrainingResult) -> dict[str, Any]:
    """Return the record of the last fit, whose `converged` covers all fits."""
    return flatten_record(trained.fits[-1].record) | {"converged": trained.pipeline.converged}


def _list_entity_rows(table: Table) -> list[Ints | slice]:
    return [slice(None)] if table.entities is None else [*table.group_rows().values()]
