"""Training rows that a gap separates from the others: gross outliers, and small clusters.

The gap is found by outward testing of the exponential spacings of the rows' radii (Bhattacharya,
Kallitsis and Stoev, 2019). A heavy tail thins out without such a gap. Beyond the gap, DBSCAN's
rule (Ester, Kriegel, Sander and Xu, 1996) tells clusters from scattered rows.
"""

from collections.abc import Sequence

import numpy as np

from ocsvm_cli.arrays import Bools, Floats, Ints
from ocsvm_cli.kernels import Kernel, compute_distances, find_nearest_centers
from ocsvm_cli.preprocessing.statistics import select_evenly_spaced
from ocsvm_cli.preprocessing.transform import MAX_SCALED_VALUE
from ocsvm_cli.preprocessing.unique_rows import WeightedRows

MAX_SEPARATED_FRACTION = 0.25
"""Of the weight, and of the distinct rows."""
MIN_STRATUM_SIZE = 5
"""A level with this many rows, most of them beyond the gap, gets its own median and scale."""
SIGNIFICANCE_LEVEL = 0.01
"""The gap under the k-th row is tested at this level over k², so large groups need more proof."""
BLOCK_FRACTIONS = (0.0, 0.06, 0.25)
"""The tested blocks, as fractions of k, since a gap may hold a few rows. 0 is one spacing."""
MIN_WINDOW_SIZE = 30
"""The spacings inside a gap that estimate the tail index: k of them, and at least this many."""
MIN_SPACING_RATIO = 4.0
"""Real tails are not exactly Pareto, so a significant gap must also be this large an effect."""
CHANGE_POINT_RATIO = 3.0
"""Spacings over this many times the mean inside the gap count as part of the gap."""
NEIGHBOR_COUNT = 10
"""DBSCAN's minPts: a cluster has more rows than this among `SAMPLE_SIZE`."""
NEIGHBOR_QUANTILE = 0.99
"""DBSCAN's ε is this quantile of the distance to that neighbor, among the rows inside the gap."""
MIN_CORE_FRACTION = 0.25
MAX_EXTENT_RATIO = 2.0
"""A cluster has that fraction of core rows, or squared distances at most this times the others'."""
SAMPLE_SIZE = 1000
"""The rows that estimate the columns' scales and the neighbor distances."""
PROBE_COUNT = 400
GAP_RATIO, MAX_GROWTH, TOP_PROBE_COUNT = 1.75, 1.2, 32
"""This multiple of a compact cluster's radius encloses at most that multiple of its rows."""


def find_separated_rows(sample: WeightedRows) -> tuple[Ints, list[Ints]]:
    """Return the rows beyond the innermost significant gap: those scattered, and each cluster."""
    points, stratified = _standardize_robustly(sample), np.zeros(len(sample), bool)
    while True:
        squared_radii = np.einsum("ij,ij->i", points, points)
        separated = _find_rows_beyond_gap(squared_radii, sample.weights, BLOCK_FRACTIONS)
        if not (strata := _find_separated_levels(sample, separated & ~stratified)):
            break
        for stratum in strata:  # as flights are among expenses: large, and usual for their kind
            points[stratum] = _standardize_robustly(sample.select_rows(stratum))
            stratified[stratum] = True
    if sample.duplicate_counts[separated].sum() <= NEIGHBOR_COUNT:
        return np.flatnonzero(separated), []
    clusters = _find_clusters(points, sample.duplicate_counts, separated)
    clustered = np.concatenate([np.empty(0, np.intp), *clusters])
    if 2 * sample.weights[clustered].sum() > sample.weights[separated].sum():
        # A cluster has a tail of its own, so the test is repeated from the nearest center.
        # The rows are multimodal, and far from a Pareto tail, so only an empty gap counts.
        centers = np.array([np.median(points[cluster], axis=0) for cluster in clusters])
        nearest = find_nearest_centers(Kernel("rbf"), points, centers)[0]
        separated &= _find_rows_beyond_gap(
            np.minimum(squared_radii, nearest), sample.weights, (0.0,)
        )
    separated[clustered] = False
    return np.flatnonzero(separated), clusters


def _find_separated_levels(sample: WeightedRows, separated: Bools) -> list[Bools]:
    """Return a row mask for each level of a category that has mostly `separated` rows."""
    masks = []
    for column_index in sample.categorical if separated.sum() > MIN_STRATUM_SIZE / 2 else ():
        _, level_indices, counts = np.unique(
            sample.rows[:, column_index], return_inverse=True, return_counts=True
        )
        selected = (counts >= MIN_STRATUM_SIZE) & (
            2 * np.bincount(level_indices, separated) > counts
        )
        masks += [level_indices == index for index in np.flatnonzero(selected)]
    return masks


def _find_rows_beyond_gap(
    squared_radii: Floats, weights: Floats, block_fractions: Sequence[float]
) -> Bools:
    radii = np.sqrt(1 + squared_radii)  # the 1 keeps the logarithm finite
    order = np.argsort(-radii, kind="stable")
    fractions = np.cumsum(weights[order]) / weights.sum()
    max_count = min(
        int(fractions.searchsorted(MAX_SEPARATED_FRACTION, "right")),
        int(MAX_SEPARATED_FRACTION * len(radii)),
    )
    separated = np.zeros(len(radii), bool)
    separated[order[: count_rows_beyond_gap(radii[order], max_count, block_fractions)]] = True
    return separated


def count_rows_beyond_gap(
    descending: Floats, max_count: int, block_fractions: Sequence[float]
) -> int:
    """Return the count, at most `max_count`, of the values beyond the innermost significant gap.

    In a Pareto tail the spacings k·log(xₖ / xₖ₊₁) are independent exponentials of one mean
    (Rényi's representation). A gap is a block of them, ending at k, whose mean is far above that
    of the next ones. Its log-likelihood ratio bounds the logarithm of its p-value.
    """
    spacings = -np.diff(np.log(descending[: 2 * max_count + MIN_WINDOW_SIZE + 1]))
    cumulative = np.r_[0.0, np.cumsum(spacings * np.arange(1, len(spacings) + 1))]
    counts = np.arange(1, min(max_count, len(spacings) - 1) + 1)
    block_sizes = np.ceil(np.multiply.outer(block_fractions, counts)).astype(np.intp).clip(1)
    window_sizes = np.minimum(np.maximum(counts, MIN_WINDOW_SIZE), len(spacings) - counts)
    block_means = (cumulative[counts] - cumulative[counts - block_sizes]) / block_sizes
    window_means = (cumulative[counts + window_sizes] - cumulative[counts]) / window_sizes
    ratios = np.maximum(block_means / np.maximum(window_means, 1e-12), 1.0)
    sizes = block_sizes + window_sizes
    log_ratios = sizes * np.log((block_sizes * ratios + window_sizes) / sizes)
    log_ratios -= block_sizes * np.log(ratios)
    significant = log_ratios > np.log(counts**2 / SIGNIFICANCE_LEVEL)
    significant &= ratios >= MIN_SPACING_RATIO
    if not significant.any():
        return 0
    index = np.flatnonzero(significant.any(axis=0))[-1]
    # The block may end inside the gap. The change point is where the spacings stop being large.
    ends = np.arange(counts[index] - block_sizes[significant[:, index], index].max(), index + 1) + 1
    threshold = CHANGE_POINT_RATIO * window_means[index]
    return int(ends[(cumulative[ends] - threshold * ends).argmax()])


def _standardize_robustly(sample: WeightedRows) -> Floats:
    """Scale the numeric columns by the median of their non-zero deviations from the median.

    A value that is merely rare, as in a mostly-zero or a 0/1 column, is then about 1 from the
    median. Uniform noise of one step in each column removes the gaps between discrete values.
    """
    rows = np.delete(sample.rows, sample.categorical, axis=1) if sample.categorical else sample.rows
    columns = np.sort(rows[select_evenly_spaced(len(rows), SAMPLE_SIZE)].T)
    medians = columns[:, columns.shape[1] // 2]
    scales = _compute_nonzero_medians(np.abs(columns - medians[:, None]))
    steps = _compute_nonzero_medians(np.diff(columns, axis=1, prepend=columns[:, :1]))
    scales[scales == 0] = np.inf
    noise = np.random.default_rng(0).uniform(-0.5, 0.5, rows.shape) * np.minimum(steps, scales)
    return np.asarray(
        np.clip((rows - medians + noise) / scales, -MAX_SCALED_VALUE, MAX_SCALED_VALUE)
    )


def _compute_nonzero_medians(values: Floats) -> Floats:
    """Return the lower median of the non-zero entries in each row of non-negative `values`."""
    length = values.shape[1]
    indices = length - 1 - np.count_nonzero(values, axis=1) // 2
    return np.asarray(np.sort(values)[np.arange(len(values)), indices])


def _find_clusters(points: Floats, duplicate_counts: Ints, separated: Bools) -> list[Ints]:
    """Return the clusters among the `separated` rows: as dense or as compact as the other rows."""
    step, kernel = -(-len(points) // SAMPLE_SIZE), Kernel("rbf")
    indices, inner = np.flatnonzero(separated), points[~separated][::step]
    probes = inner[select_evenly_spaced(len(inner), PROBE_COUNT)]
    inner_distances = compute_distances(kernel, probes, inner)
    rank = min(NEIGHBOR_COUNT, len(inner) - 1)
    spacing = np.quantile(np.partition(inner_distances, rank)[:, rank], NEIGHBOR_QUANTILE)
    extent = np.median(inner_distances[:, ::10])
    distances = compute_distances(kernel, points[indices], points[indices[::step]])

    def find_core_rows(squared_radius: float) -> Bools:
        counts = (distances <= squared_radius) @ duplicate_counts[indices[::step]]
        return np.asarray(np.maximum(counts, duplicate_counts[indices] / step) > NEIGHBOR_COUNT)

    # A small cluster is sparse for its size alone, so components are joined at the larger radius.
    adjacent = distances <= max(spacing, extent)
    core, dense = find_core_rows(max(spacing, extent)), find_core_rows(spacing)
    unassigned, clusters = np.ones(len(indices), bool), []
    while (seeds := np.flatnonzero(core & unassigned)).size:
        members = np.arange(len(indices)) == seeds[0]
        while True:
            reached = adjacent[:, (members & core)[::step] | adjacent[seeds[0]]].any(axis=1)
            if not (added := reached & unassigned & ~members).any():
                break
            members |= added
        unassigned &= ~members
        mean_squared_distance = 2 * points[indices[members]].var(axis=0).sum()
        if (
            dense[members].mean() >= MIN_CORE_FRACTION
            or mean_squared_distance <= MAX_EXTENT_RATIO * extent
        ):
            clusters.append(indices[members])
    return sorted(clusters, key=len, reverse=True)


def find_compact_cluster(points: Floats, kernel: Kernel, candidates: Ints) -> Ints | None:
    """Return the largest group of `candidates` that is denser than the rows, and lies apart."""
    if len(candidates) <= NEIGHBOR_COUNT:
        return None
    probes = points[select_evenly_spaced(len(points), TOP_PROBE_COUNT)]
    spacings = np.partition(compute_distances(kernel, probes, points), NEIGHBOR_COUNT)
    spacing = np.median(spacings[:, NEIGHBOR_COUNT])
    adjacent = compute_distances(kernel, points[candidates], points[candidates]) < spacing
    core = candidates[adjacent[adjacent.sum(axis=1).argmax()]]
    if len(core) <= NEIGHBOR_COUNT:
        return None
    distances = compute_distances(kernel, np.median(points[core], axis=0)[None], points)[0]
    radius = distances[core].max()
    members = np.flatnonzero(distances <= radius)
    is_separated = np.count_nonzero(distances <= GAP_RATIO * radius) <= MAX_GROWTH * len(members)
    return members if is_separated else None
