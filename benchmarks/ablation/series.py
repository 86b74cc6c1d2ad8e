"""The views of a series and their rules: on short files of TSB-AD-U, the plant, SKAB and noise."""

import math

import numpy as np

from benchmarks.series_quality import measure_skab, measure_tep, predict_rows
from ocsvm_cli.config.schema import Config
from ocsvm_cli.experiment.evaluation import Detections
from ocsvm_cli.tables.loading import read_table
from ocsvm_cli.tables.table import Table
from ocsvm_cli.timeseries.views.ensemble import ViewEnsemble
from ocsvm_cli.timeseries.views.scores import ViewKind

SERIES = "ocsvm_cli.timeseries"
VIEWS = f"{SERIES}.views"
MAX_ROWS, FILE_STEP = 10_000, 3
DETECTOR = "ocsvm"
"""A rule replaces this by the name of a baseline."""


def silence_views(*kinds):
    get_weight = ViewEnsemble.get_weight

    def get_other_weight(ensemble, kind, window):
        return 0.0 if kind in kinds else get_weight(ensemble, kind, window)

    return {f"{VIEWS}.ensemble.ViewEnsemble.get_weight": get_other_weight}


RULES = {
    "level": silence_views(ViewKind.LEVEL),
    "residual": silence_views(ViewKind.RESIDUAL),
    "conditional": silence_views(ViewKind.CONDITIONAL),
    "shape": silence_views(ViewKind.SHAPE, ViewKind.NORMALIZED_SHAPE),
    "joint": silence_views(ViewKind.ROW, ViewKind.JOINT),
    "svm for mahalanobis": {f"{__name__}.DETECTOR": "mahalanobis"},
    "svm for isolation_forest": {f"{__name__}.DETECTOR": "isolation_forest"},
    "persistence discount": {f"{VIEWS}.discounts.PERSISTENCE_DISCOUNT": 0.0},
    "recovery": {f"{VIEWS}.discounts.MILD_FALL": math.inf},
    "drift margin": {f"{VIEWS}.tails.DRIFT_MARGIN": 0.0},
    "margin for few windows": {
        f"{VIEWS}.tails.FEW_WINDOWS": 0.0,
        f"{VIEWS}.tails.FEW_WINDOWS_PER_DOUBLING": 0.0,
    },
    "margin of training rows": {f"{VIEWS}.tails.MARGIN_POWER": 0.0},
    "compression of known extremes": {f"{VIEWS}.tails.EXTREME_Z": 1e9},
    "exact window at a spike": {f"{VIEWS}.ensemble.URGENT_Z": math.inf},
    "unrelated drifts": {f"{VIEWS}.columns.MAX_RELATED_ERROR": math.inf},
    "forward reference": {f"{SERIES}.view_learner.MIN_FORWARD_ROWS": math.inf},
    "recurrence": {f"{SERIES}.walk_forward.is_recurring": lambda *_, **__: False},
}


def measure_files(directory):
    """Return the mean VUS-PR of the score and of the smoothed score."""
    config, metrics = Config(data={"path": ["unused"], "kind": "series"}), []
    tables = (read_table([path], config.data) for path in sorted(directory.iterdir()))
    for table in [each for each in tables if len(each) <= MAX_ROWS][::FILE_STEP]:
        predictions = predict_rows(table, None, config, DETECTOR)
        metrics.append(Detections.from_predictions(table, predictions).compute_metrics())
    return {key: np.mean([each[key] for each in metrics]) for key in ("vus_pr", "smoothed_vus_pr")}


def measure_generated():
    """Return the flagged fractions of normal rows, and the spikes that are their own peak."""
    indices, noise = np.arange(6000), np.random.default_rng(0).standard_normal(6000)
    is_outage, spike_rows = np.isin(indices // 100, [20, 33, 52]), np.arange(1001, 6000, 251)
    config = Config(data={"path": ["unused"], "kind": "series"})

    def predict_values(values):
        table = Table("generated", {"value": values}, is_ordered=True)
        return predict_rows(table, None, config, DETECTOR)

    outages = predict_values(noise - 6 * is_outage)
    wave = predict_values(noise + 20 * (abs(indices % 290 - 160) < 55))
    spikes = predict_values(noise + 9 * np.sin(indices / 9) + 7 * np.isin(indices, spike_rows))
    offsets = spikes.scores.score[spike_rows[:, None] + np.arange(16)].argmax(axis=1)
    return {
        "between outages": outages.flag[~is_outage].mean(),
        "slow wave": wave.flag[2000:].mean(),
        "own peak": np.mean(offsets == 0),
    }


def measure_suite(data_directory):
    plant = measure_tep(data_directory / "tep", DETECTOR, "test_1[09]*")  # two subtle faults
    pumps = measure_skab(data_directory / "skab", DETECTOR)
    return measure_files(data_directory / "tsb_u") | plant | pumps | measure_generated()
