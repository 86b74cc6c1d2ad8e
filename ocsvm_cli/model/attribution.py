"""Why a row scored high, from the support vectors that come closest to accepting it.

A row is compared with those, and not with the overall mean. A row between two regimes is
therefore explained too, although each of its features is ordinary alone.
"""

from collections.abc import Sequence

import numpy as np

from ocsvm_cli.arrays import Bools, Floats, Ints
from ocsvm_cli.kernels import compute_distances
from ocsvm_cli.model.fitted_svm import FittedSvm
from ocsvm_cli.parallel.threads import run_tasks, split_range
from ocsvm_cli.preprocessing.row_hash import RowHashes
from ocsvm_cli.preprocessing.transform import Transform

TILE_ENTRIES = 2**19
NEIGHBOR_COUNT = 32
"""The support vectors that are averaged into a row's reference values."""
MIN_RARE_LEVEL_RARITY = 1.0
"""A level is rare under about a quarter of the mean frequency of the levels."""


def attribute_scores(
    svm: FittedSvm,
    rows: Floats,
    row_hashes: RowHashes,
    missing: Bools,
    other_views: Sequence[tuple[Transform, float]] = (),
) -> tuple[Floats, Floats]:
    """Return each feature's contribution to each row's score, and a near row of `svm.rows`.

    `rows` are finite, and `missing` masks their imputed cells. The distances in `other_views`
    count too, each with its weight.
    """
    if not svm.kernel.radial:
        return _attribute_by_replacement(svm, rows)
    self_indices = svm.find_support_indices(row_hashes, len(rows))
    step = 1 + TILE_ENTRIES // max(len(svm.alpha), NEIGHBOR_COUNT * svm.support_points.shape[1])
    contributions, references = np.empty((2, *rows.shape))

    def attribute_tile(tile: slice) -> None:
        neighbors, typical = _find_neighbors(svm, rows[tile], missing[tile], self_indices[tile])
        contributions[tile] = sum(
            weight * transform.attribute_distances(rows[tile], typical, missing[tile])
            for transform, weight in ((svm.transform, 1.0), *other_views)
        )
        # The quoted row is the one closest to the typical values in the features that contribute.
        errors = np.abs(neighbors - typical)
        errors /= np.maximum(np.abs(rows[tile] - typical).clip(1e-300), errors)
        costs = np.einsum("kid,id->ik", errors, contributions[tile].clip(0))
        references[tile] = neighbors[costs.argmin(axis=1), np.arange(len(costs))]

    run_tasks(attribute_tile, split_range(len(rows), step))
    for category in svm.transform.categories:
        # A rare level contributes even where the nearest normal rows have a rare level too.
        index = category.column_index
        rarities, reference_rarities = (
            category.compute_rarities(values[:, index]) for values in (rows, references)
        )
        both_rare = np.minimum(rarities, reference_rarities) > MIN_RARE_LEVEL_RARITY
        contributions[both_rare, index] += rarities[both_rare] ** 2
        references[both_rare, index] = category.mode
    return contributions, references


def _find_neighbors(
    svm: FittedSvm, rows: Floats, missing: Bools, self_indices: Ints
) -> tuple[Floats, Floats]:
    """Return the support vectors with the largest terms in f, and their mean weighted by those.

    The first has the shape (neighbor, row, feature), in which NumPy's inner loops are longest.
    """
    queries = svm.transform.apply(rows)
    if missing.any() and svm.kernel.name == "rbf":
        expanded_missing = missing[:, svm.transform.map_to_features(rows.shape[1])]
        costs = svm.marginal_kernel.compute_matrix(queries, expanded_missing)
    else:
        costs = compute_distances(svm.kernel, queries, svm.support_points)
    costs -= np.log(svm.alpha) / svm.kernel.gamma
    costs[self_indices >= 0, self_indices[self_indices >= 0]] = np.finfo(float).max
    costs, nearest = _find_smallest(costs)
    terms = np.exp(-svm.kernel.gamma * (costs - costs[0]).clip(0))
    if missing.any():
        queries = svm.transform.apply(np.where(missing, svm.rows[nearest[0]], rows))
    # Vectors on opposite sides would average to the row itself, so only the nearest side counts.
    directions = svm.support_points.take(nearest, axis=0)
    directions -= queries
    terms *= np.einsum("kid,id->ki", directions, directions[0]) >= 0
    neighbors = svm.rows.take(np.where(terms > 0, nearest, nearest[0]), axis=0)
    # Levels cannot be averaged: they are those of the nearest support vector.
    for category in svm.transform.categories:
        codes = neighbors[:, :, category.column_index]
        terms *= codes == codes[0]
    differences = neighbors - neighbors[0]
    differences -= np.einsum("ki,kid->id", terms / terms.sum(axis=0), differences)
    # Each mean is rounded to a value that occurs, so that a count or a 0/1 column stays whole.
    closest = np.abs(differences).argmin(axis=0, keepdims=True)
    return neighbors, np.take_along_axis(neighbors, closest, axis=0)[0]


def _find_smallest(costs: Floats) -> tuple[Floats, Ints]:
    """Return each row's smallest `costs` and their indices, as (rank, row). Overwrite `costs`."""
    # Non-negative floats sort as their bits do. With the index in the low bits, a partition of the
    # values replaces an argpartition, which is several times slower.
    count, mask = min(NEIGHBOR_COUNT, costs.shape[1]), 2 ** costs.shape[1].bit_length() - 1
    keys = costs.view(np.int64)
    keys &= ~mask
    keys |= np.arange(costs.shape[1])
    keys.partition(count - 1)
    keys = np.sort(keys[:, :count]).T.copy()
    return (keys & ~mask).view(float), keys & mask


def _attribute_by_replacement(svm: FittedSvm, rows: Floats) -> tuple[Floats, Floats]:
    """For a kernel without a distance: the fall in score when one feature is set to its mean."""
    means = svm.alpha @ svm.rows
    for category in svm.transform.categories:
        means[category.column_index] = category.mode
    references = np.broadcast_to(means, rows.shape)
    scores = svm.score_rows(rows)[0]
    reductions = [
        scores - svm.score_rows(np.where(replaced, references, rows))[0]
        for replaced in np.eye(rows.shape[1], dtype=bool)
    ]
    return np.transpose(reductions), references
