"""The views of a series and their rules: on some short files of TSB-AD-U, and on the plant."""

import math

import numpy as np

from benchmarks.series_quality import measure_tep
from ocsvm_cli.baselines.predictions import predict_with_baseline
from ocsvm_cli.config.schema import Config
from ocsvm_cli.experiment.evaluation import Detections
from ocsvm_cli.pipeline import fit_pipeline
from ocsvm_cli.tables.loading import read_table
from ocsvm_cli.timeseries.views.ensemble import ViewEnsemble
from ocsvm_cli.timeseries.views.scores import ViewKind

VIEWS = "ocsvm_cli.timeseries.views"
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
    "persistence discount": {f"{VIEWS}.ensemble.PERSISTENCE_DISCOUNT": 0.0},
    "recovery": {f"{VIEWS}.ensemble.RECOVERY_RATIO": 0.0},
    "drift margin": {f"{VIEWS}.tails.DRIFT_MARGIN": 0.0},
    "margin for few windows": {
        f"{VIEWS}.tails.FEW_WINDOWS": 0.0,
        f"{VIEWS}.tails.FEW_WINDOWS_PER_DOUBLING": 0.0,
    },
    "exact window at a spike": {f"{VIEWS}.ensemble.URGENT_SCORE": math.inf},
}


def measure_files(directory):
    """Return the mean VUS-PR of the score and of the smoothed score."""
    config, metrics = Config(data={"path": ["unused"], "kind": "series"}), []
    tables = (read_table([path], config.data) for path in sorted(directory.iterdir()))
    for table in [each for each in tables if len(each) <= MAX_ROWS][::FILE_STEP]:
        if DETECTOR == "ocsvm":
            predictions = fit_pipeline(table, config).scored.predictions
        else:
            predictions = predict_with_baseline(DETECTOR, config, table, None).predictions
        metrics.append(Detections.from_predictions(table, predictions).compute_metrics())
    return {key: np.mean([each[key] for each in metrics]) for key in ("vus_pr", "smoothed_vus_pr")}


def measure_suite(data_directory):
    plant = measure_tep(data_directory / "tep", DETECTOR, "test_1[09]*")  # two subtle faults
    return measure_files(data_directory / "tsb_u") | plant
