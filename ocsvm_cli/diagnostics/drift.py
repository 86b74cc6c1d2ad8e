"""Which features of new rows are distributed unlike those of the training rows."""

import numpy as np

from ocsvm_cli.arrays import Floats
from ocsvm_cli.model.model import FittedModel
from ocsvm_cli.preprocessing.statistics import select_evenly_spaced

SAMPLE_SIZE = 1000
KS_CRITICAL_VALUE = 1.95
"""Of the two-sample Kolmogorov-Smirnov test at the level 0.001, times √(nm / (n + m))."""
MIN_RELATIVE_SHIFT = 0.5
"""Features with less than this fraction of the largest shift are not named."""


def find_shifted_features(model: FittedModel, rows: Floats) -> list[int]:
    """Return the indices of the features that have drifted in `rows`, the largest shift first.

    Where no feature has shifted alone, a relation between features has changed, and they are
    ranked by their mean contribution to the scores.
    """
    rows = model.imputer.fill_optional(rows[select_evenly_spaced(len(rows), SAMPLE_SIZE)])
    probes = model.missing_value_probes
    training_rows = probes.rows if probes else np.vstack([svm.rows for svm in model.svms])
    shifts = np.array(list(map(_compute_significant_shift, training_rows.T, rows.T, strict=True)))
    if not shifts.any():
        contributions = model.attribute_rows(rows)[0]
        shifts = np.where(np.isfinite(contributions), contributions, 0.0).mean(axis=0)
    order = np.argsort(-shifts, kind="stable")
    threshold = min(MIN_RELATIVE_SHIFT * shifts.max(), shifts.max())
    return [int(index) for index in order[shifts[order] >= threshold]]


def _compute_significant_shift(expected: Floats, actual: Floats) -> float:
    """Return the Kolmogorov-Smirnov distance of two samples, or 0 if chance can explain it."""
    expected, actual = np.sort(expected), np.sort(actual[~np.isnan(actual)])
    if not len(actual):
        return 0.0
    values = np.r_[expected, actual]
    cdfs = [sample.searchsorted(values, "right") / len(sample) for sample in (expected, actual)]
    distance = float(np.abs(cdfs[0] - cdfs[1]).max())
    significant = distance > KS_CRITICAL_VALUE * (1 / len(expected) + 1 / len(actual)) ** 0.5
    return distance if significant else 0.0
