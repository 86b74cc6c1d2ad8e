"""Model files, from format 1 to 2."""

import numpy as np

from ocsvm_cli.arrays import Floats
from ocsvm_cli.features.timing import estimate_step
from ocsvm_cli.storage.documents import Document, rename_keys
from ocsvm_cli.timeseries.schedule import RETAINED_ROWS

INFINITY_MARKERS, VENDOR_MARKERS = ("inf", "-inf"), ("-99.99", "-999")
"""Format 1 read these as missing values; the vendors' markers in dated files only."""


def migrate_pipeline(pipeline: Document) -> Document:
    """A dated model keeps its scores: it is never refitted, and its level stays adaptive."""
    history, settings, data = pipeline["history"], pipeline["settings"], pipeline["data"]
    kind = "table"
    gaps = [*data["gaps"], *INFINITY_MARKERS]
    if history:
        has_returns = any(feature["kind"] == "return" for feature in pipeline["recipe"])
        kind = "prices" if has_returns else "series"
        gaps += VENDOR_MARKERS
        settings = settings | {"threshold": settings["threshold"] | {"adaptive": True}}
        data = data | {"clock": "local"}
    member = {
        "name": None,
        "model": _migrate_model(pipeline["model"]),
        "converged": pipeline["converged"],
        "fingerprint": pipeline["fingerprint"],
        "history": history and _migrate_history(history),
        "levels": {},
    }
    return {
        "settings": settings,
        "data": data | {"gaps": gaps},
        "feature_specs": pipeline["recipe"],
        "kind": kind,
        "members": [member],
    }


def _migrate_history(history: Document) -> Document:
    """Unscored rows stay in the log, so that they keep their empty results."""
    dates, rows = history["dates"], history["rows"]
    scores = rename_keys(
        history["scores"],
        smallest_p="min_p_value",
        culprits="top_features",
        usual="reference_values",
    )
    no_values, no_indices = np.empty(0), np.empty(0, np.intp)
    memory = {
        "log": {"dates": dates, "rows": rows, "weights": np.ones(len(rows)), "scores": scores},
        "log_start": 0,
        "training": {"values": rows[:0], "weights": no_values, "row_numbers": no_indices},
        "reference": {"values": no_values, "weights": no_values, "row_numbers": no_indices},
        "episodes": np.empty((0, 2), np.intp),
    }
    schedule = {
        "config": {"enabled": False},
        "first_count": history["out_of_fold"],
        "hides_first_window": False,
        "retained_count": max(len(rows), RETAINED_ROWS),
    }
    bounds = {"columns": no_indices} | dict.fromkeys(
        ("centers", "scales", "below", "above"), no_values
    )
    lookback = rename_keys(history["trail"], needed="required_row_count")
    walk = {"schedule": schedule, "memory": memory, "scorer": {"bounds": bounds}}
    return {
        "lookback": lookback | {"step": estimate_step(dates)},
        "walk": walk | {"refit_count": len(rows)},
        "first_date": "NaT",  # the walk of format 1 cannot be replayed
        "budget_factor": 1.0,
    }


def _migrate_model(model: Document) -> Document:
    """A migrated model has no probes, so it still leaves rows with missing values unscored."""
    calibration, boundaries = model["calibration"], model["svm"]["boundaries"]
    return {
        "imputer": _migrate_imputer(model["gaps"], boundaries[-1]["rows"]),
        "boundaries": [_migrate_boundary(boundary) for boundary in boundaries],
        "calibration": {
            "distribution": rename_keys(calibration["reference"], tail="tail_probabilities"),
            "row_hashes": calibration["keys"],
            "held_out_scores": calibration["held_out"],
        },
        "missing_value_probes": None,
    }


def _migrate_imputer(imputer: Document, support_rows: Floats) -> Document:
    """Format 1 has the medians of optional features only. The others affect no score."""
    medians, columns = np.median(support_rows, axis=0), imputer["columns"]
    medians[columns] = imputer["typical"]
    return {
        "medians": medians,
        "optional_columns": columns,
        "ignored_columns": columns[imputer["ignored"]],
    }


def _migrate_boundary(boundary: Document) -> Document:
    transform = rename_keys(boundary["transform"], centre="center", compression="asinh_features")
    transform |= {"categories": [], "constants": None}
    kernel = {key: value for key, value in boundary["kernel"].items() if key != "gram"}
    renamed = rename_keys(
        boundary, rows="support_rows", copies="duplicate_counts", keys="row_hashes"
    )
    return renamed | {"transform": transform, "kernel": kernel}
