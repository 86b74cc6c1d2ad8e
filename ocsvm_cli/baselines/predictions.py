"""A baseline's predictions, under the same features, folds, walk and level as the One-Class SVM."""

from functools import partial

import numpy as np

from ocsvm_cli.arrays import Bools, Floats
from ocsvm_cli.baselines.builtin import BaselineFactory, fit_baseline, score_with_baseline
from ocsvm_cli.config.schema import Config
from ocsvm_cli.errors import FitError
from ocsvm_cli.features.computation import compute_feature_rows
from ocsvm_cli.model.scores import Predictions, Scores, apply_threshold
from ocsvm_cli.model.training_data import TrainingData
from ocsvm_cli.parallel.threads import limit_blas_threads
from ocsvm_cli.pipeline.entities import map_entities, take_entity
from ocsvm_cli.pipeline.planning import (
    FeaturePlan,
    build_training_data,
    create_feature_plan,
    group_entity_rows,
)
from ocsvm_cli.progress import Progress, skip_progress
from ocsvm_cli.tables.table import Table
from ocsvm_cli.timeseries.history import fit_series, score_series
from ocsvm_cli.timeseries.learner import Learner
lazy from ocsvm_cli.timeseries.periods import find_reported_rows

type Baseline = str | BaselineFactory


def predict_tables_with_baseline(
    baseline: Baseline,
    config: Config,
    train: Table,
    test: Table | None,
    progress: Progress = skip_progress,
) -> tuple[Table, Predictions]:
    """Return the reported rows of `test`, or without it of `train`, and their predictions."""
    # A baseline has no boundary to flag by.
    threshold = config.threshold.model_copy(update={"rule": "calibrated"})
    config = config.model_copy(update={"threshold": threshold})
    predict = partial(_predict_one, baseline, config, create_feature_plan(train, config))
    scored = train if test is None else test
    if train.entities is None or scored.entities is None:
        predictions = predict((train, test))
    else:
        training_groups, groups = group_entity_rows(train), group_entity_rows(scored)
        jobs = {
            name: (take_entity(train, training_groups[name]), test and take_entity(test, indices))
            for name, indices in groups.items()
            if name in training_groups
        }
        results, failures = map_entities(predict, jobs, progress)
        if failures and not results:
            raise FitError(next(iter(failures.values())))
        predictions = Predictions.create_unscored(len(scored))
        for name, part in results.items():
            predictions.assign_rows(groups[name], part)
        if threshold.fdr is not None:
            predictions = apply_threshold(predictions.scores, threshold)
    if config.data.start is None and config.data.end is None:
        return scored, predictions
    indices = find_reported_rows(scored, config.data)
    return scored.select_rows(indices), predictions.select_rows(indices)


def _predict_one(
    baseline: Baseline, config: Config, plan: FeaturePlan, tables: tuple[Table, Table | None]
) -> Predictions:
    (train, test), specs = tables, plan.feature_specs
    if plan.kind == "table":
        training = build_training_data(train, specs, compute_feature_rows(train, specs))
        rows = training.rows if test is None else compute_feature_rows(test, specs)
        scores, _ = score_with_baseline(baseline, training, config, rows)
        return apply_threshold(scores, config.threshold)
    template = build_training_data(train, specs, np.empty((0, len(specs))))
    learner = Learner(
        partial(_BaselineDetector, baseline, config), specs, template, "calibrated", 0
    )
    result = fit_series(learner, train, config.walk_forward, config.threshold)
    if test is not None and test.dates is None:
        rows = compute_feature_rows(test, specs)
        return apply_threshold(
            learner.score_rows(result.history.walk.scorer, rows), config.threshold
        )
    if test is not None:
        result = score_series(learner, result.history, test, config.threshold)
    return result.predictions


class _BaselineDetector:
    """One fit of a baseline in a walk forward."""

    def __init__(
        self, baseline: Baseline, config: Config, training: TrainingData, last_date: str | None
    ) -> None:
        self._held_out_scores: dict[bytes, float] = {}
        with limit_blas_threads():
            sample, self._imputer = training.prepare_sample()
            self._score_rows = fit_baseline(baseline, sample, config)
        if last_date is None:
            scores, _ = score_with_baseline(baseline, training, config, training.rows)
            keys = map(np.ndarray.tobytes, self._imputer.fill(training.rows))
            self._held_out_scores = dict(zip(keys, scores.score.tolist(), strict=True))

    def score(self, rows: Floats, rule: str) -> Scores:
        scores, scorable = (
            Scores.create_unscored(len(rows)),
            self._imputer.find_rows_with_values(rows),
        )
        filled = self._imputer.fill(rows)
        if scorable.any():
            with limit_blas_threads():
                scores.score[scorable] = self._score_rows(filled[scorable])
        for index in np.flatnonzero(scorable) if self._held_out_scores else ():
            key = filled[index].tobytes()
            scores.score[index] = self._held_out_scores.get(key, scores.score[index])
        return scores

    def add_reasons(self, scores: Scores, rows: Floats, requested: Bools) -> None:
        """A baseline gives no reasons."""
