"""Which training rows count neither in the fit nor in the p-values, and the notes that say so."""

from collections.abc import Sequence

import numpy as np

from ocsvm_cli.arrays import Ints
from ocsvm_cli.config.model import FitConfig
from ocsvm_cli.formatting import format_count, quote_text
from ocsvm_cli.model.hyperparameters import Hyperparameters
from ocsvm_cli.model.robust_weights import find_low_density_rows
from ocsvm_cli.model.separated_rows import find_separated_rows
from ocsvm_cli.preprocessing.unique_rows import WeightedRows

MAX_DESCRIBED_CLUSTERS = 3
MAX_DESCRIBED_FEATURES = 3


def remove_contamination(
    sample: WeightedRows,
    config: FitConfig,
    hyperparameters: Hyperparameters,
    feature_names: Sequence[str],
) -> tuple[WeightedRows, list[str]]:
    """Return `sample` without gross outliers, and notes on them and on separate clusters.

    In the reference, gross outliers would keep any milder anomaly from a small p-value. Dated rows
    all stay, since a crisis is part of what to expect.
    """
    trim, notes = config.model.trim, []
    if trim != "auto" and trim > 0:
        removed = np.flatnonzero(find_low_density_rows(sample, trim, config.preprocess.scale))
        cause = "have the lowest density, as model.trim asks"
    elif hyperparameters.robust and not sample.dated:
        separated = find_separated_rows(sample)
        removed, cause = separated.scattered, "lie scattered, clearly apart from the others"
        for cluster in separated.clusters[:MAX_DESCRIBED_CLUSTERS]:
            notes.append(
                f"A cluster of training rows ({_format_size(sample, cluster)}) lies apart, around "
                f"{_format_center(sample, cluster, feature_names)}. For new rows it is learnt "
                "as normal: it counts in the p-values, and in the fit with reduced weights. If "
                "these rows are anomalies, confirm them (data.review) or set model.trim."
            )
    else:
        return sample, notes
    if not len(removed):
        return sample, notes
    notes.insert(
        0,
        f"Training rows that {cause} ({_format_size(sample, removed)}) count neither in the fit "
        "nor in the p-values.",
    )
    return sample.select_rows(np.delete(np.arange(len(sample)), removed)), notes


def _format_size(sample: WeightedRows, indices: Ints) -> str:
    fraction = sample.weights[indices].sum() / sample.weights.sum()
    return f"{format_count(int(sample.duplicate_counts[indices].sum()), 'row')}, or {fraction:.1%}"


def _format_center(sample: WeightedRows, indices: Ints, feature_names: Sequence[str]) -> str:
    """Return the cluster's median in the features where it differs most from the other rows."""
    center, others = np.median(sample.rows[indices], axis=0), np.delete(sample.rows, indices, 0)
    offsets = np.abs(center - np.median(others, axis=0))
    shifts = offsets / np.maximum(others.std(axis=0), 1e-3 * offsets + np.finfo(float).tiny)
    shifts[list(sample.categorical)] = 0.0
    return ", ".join(
        f"{quote_text(feature_names[index]) if feature_names else f'feature {index}'} = "
        f"{center[index]:.4g}"
        for index in np.argsort(-shifts, kind="stable")[:MAX_DESCRIBED_FEATURES].tolist()
        if shifts[index] >= shifts.max() / 2
    )
