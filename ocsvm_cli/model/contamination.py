"""Which training rows count neither in the fit nor in the p-values, and the notes that say so."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ocsvm_cli.arrays import Ints
from ocsvm_cli.config.model import FitConfig
from ocsvm_cli.formatting import format_count, quote_text
from ocsvm_cli.kernels import compute_distances
from ocsvm_cli.model.hyperparameters import Hyperparameters
from ocsvm_cli.model.model import FittedModel
from ocsvm_cli.model.robust_weights import find_low_density_rows
from ocsvm_cli.model.separated_rows import find_separated_rows
from ocsvm_cli.preprocessing.statistics import select_evenly_spaced
from ocsvm_cli.preprocessing.unique_rows import WeightedRows

MAX_DESCRIBED_CLUSTERS = 3
MAX_DESCRIBED_FEATURES = 3
TOP_FRACTION, MIN_CLUSTER_SIZE, PROBE_COUNT = 0.1, 10, 32
GAP_RATIO, MAX_GROWTH = 1.75, 1.2
"""This multiple of a cluster's radius encloses at most that multiple of its rows."""


@dataclass(frozen=True, eq=False)
class GroupDescriber:
    """Writes the notes on groups of rows of `sample`, which stands for `row_count` rows."""

    sample: WeightedRows
    row_count: int
    feature_names: Sequence[str]

    def describe_cluster(self, indices: Ints) -> str:
        return (
            f"A cluster of training rows ({self.format_size(indices)}) lies apart, around "
            f"{_format_center(self.sample, indices, self.feature_names)}. For new rows it is "
            "learnt as normal, with reduced weights. If these rows are anomalies, confirm them "
            "(data.review) or set model.trim."
        )

    def format_size(self, indices: Ints) -> str:
        fraction = self.sample.weights[indices].sum() / self.sample.weights.sum()
        count = format_count(int(self.sample.duplicate_counts[indices].sum()), "row")
        if self.sample.duplicate_counts.sum() < self.row_count:
            count = f"about {format_count(round(fraction * self.row_count), 'row')}"
        return f"{count}, or {fraction:.1%}"


def remove_contamination(
    describer: GroupDescriber, config: FitConfig, hyperparameters: Hyperparameters
) -> tuple[WeightedRows, list[str], list[str]]:
    """Return the sample without gross outliers, a note on those, and one on each cluster.

    In the reference, gross outliers would keep any milder anomaly from a small p-value. Dated rows
    all stay, since a crisis is part of what to expect.
    """
    sample, trim, removed, notes = describer.sample, config.model.trim, np.empty(0, np.intp), []
    if trim != "auto" and trim > 0:
        removed = np.flatnonzero(find_low_density_rows(sample, trim, config.preprocess.scale))
        cause = "have the lowest density, as model.trim asks"
    elif hyperparameters.robust and not sample.dated:
        separated = find_separated_rows(sample)
        removed, cause = separated.scattered, "lie scattered, clearly apart from the others"
        notes = [*map(describer.describe_cluster, separated.clusters[:MAX_DESCRIBED_CLUSTERS])]
    if not len(removed):
        return sample, [], notes
    size = describer.format_size(removed)
    note = f"Training rows that {cause} ({size}) count neither in the fit nor in the p-values."
    return sample.select_rows(np.delete(np.arange(len(sample)), removed)), [note], notes


def describe_top_cluster(describer: GroupDescriber, model: FittedModel) -> list[str]:
    """Name the largest cluster among the top training rows, which need not be far from the median.

    Its rows are closer together than typical neighbors are, and few others surround them.
    """
    sample, calibration = describer.sample, model.calibration
    if model.global_view is None or calibration is None:
        return []
    top_hashes = calibration.row_hashes[
        calibration.reference.compute_p_values(calibration.held_out_scores) <= TOP_FRACTION
    ]
    top = np.flatnonzero(np.isin(sample.row_hashes, top_hashes))
    if len(top) <= MIN_CLUSTER_SIZE:
        return []
    svm = model.global_view.svm
    points = svm.transform.apply(sample.rows)
    probes = points[select_evenly_spaced(len(points), PROBE_COUNT)]
    spacings = np.partition(compute_distances(svm.kernel, probes, points), MIN_CLUSTER_SIZE)
    spacing = np.median(spacings[:, MIN_CLUSTER_SIZE])
    adjacent = compute_distances(svm.kernel, points[top], points[top]) < spacing
    core = top[adjacent[adjacent.sum(axis=1).argmax()]]
    if len(core) <= MIN_CLUSTER_SIZE:
        return []
    distances = compute_distances(svm.kernel, np.median(points[core], axis=0)[None], points)[0]
    radius = distances[core].max()
    members = np.flatnonzero(distances <= radius)
    is_separated = np.count_nonzero(distances <= GAP_RATIO * radius) <= MAX_GROWTH * len(members)
    return [describer.describe_cluster(members)] if is_separated else []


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
