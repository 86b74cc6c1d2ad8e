"""What a walk forward fits: its learner, and the One-Class SVMs of that learner."""

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np

from ocsvm_cli.arrays import Floats
from ocsvm_cli.config.features import Feature
from ocsvm_cli.config.model import FitConfig
from ocsvm_cli.config.threshold import ThresholdConfig
from ocsvm_cli.model.fitting import fit_model
from ocsvm_cli.model.model import FittedModel
from ocsvm_cli.model.scores import MAX_LEVEL_FACTOR
from ocsvm_cli.model.training_data import TrainingData
from ocsvm_cli.pipeline.planning import build_training_data
from ocsvm_cli.pipeline.results import LastFit, RecordedFit, ScoringOptions
from ocsvm_cli.tables.table import Table
from ocsvm_cli.timeseries.learner import Detector, Learner
from ocsvm_cli.timeseries.view_learner import ViewLearner
from ocsvm_cli.timeseries.views.subsequences import PointFitter, SubsequenceSvm

MIN_REASON_LEVEL = 0.05
"""A model keeps the reasons of rows up to this p-value, for a later, higher `threshold.rate`."""
MIN_VIEW_REASON_LEVEL = 0.15
"""The short windows alone open an alert, so its peak need not be flagged."""


@dataclass
class SvmFitter:
    """Fits the models of a walk, and records each fit."""

    settings: FitConfig
    converged: bool = True
    fits: list[RecordedFit] = field(default_factory=list)
    last: LastFit | None = None

    def __call__(self, training: TrainingData, trained_until: str | None) -> FittedModel:
        fit = fit_model(training, self.settings, calibrate=trained_until is None)
        self.converged &= fit.converged
        if trained_until is not None:
            self.fits += [RecordedFit(each, None, trained_until) for each in fit.list_records()]
            self.last = LastFit(training, fit)
        return fit.model

    def fit_points(self, points: Floats) -> SubsequenceSvm:
        """Fit a kernel view."""
        svm = SubsequenceSvm.fit(points, self.settings.solver.tol)
        self.converged &= svm.certificate.converged
        return svm


def create_learner[M: Detector](
    fit_detector: Callable[[TrainingData, str | None], M],
    fit_points: PointFitter | None,
    table: Table,
    specs: tuple[Feature, ...],
    options: ScoringOptions,
) -> Learner[M]:
    """Return the settings of a walk through `table` whose models come from `fit_detector`.

    With `fit_points`, which fits the kernel views, the score is a sum over views.
    """
    template = build_training_data(table, specs, np.empty((0, len(specs))))
    min_level = MIN_REASON_LEVEL if fit_points is None else MIN_VIEW_REASON_LEVEL
    reason_level = max(_find_max_level(options.threshold), min_level) if options.reasons else 0.0
    settings = fit_detector, specs, template, options.threshold.rule, reason_level
    if fit_points is None:
        return Learner(*settings, ())
    names = set(table.context_columns)
    context = tuple(index for index, each in enumerate(specs) if each.column[0] in names)
    return ViewLearner(*settings, context, fit_points)


def _find_max_level(threshold: ThresholdConfig) -> float:
    level = threshold.fdr if isinstance(threshold.fdr, float) else threshold.rate
    return level * MAX_LEVEL_FACTOR if threshold.adaptive else level
