"""Why a row scored high, from the support vectors that come closest to accepting it.

A row is compared with those, and not with the overall mean. A row between two regimes is
therefore explained too, although each of its features is ordinary alone.
"""

from dataclasses import replace
from functools import partial

import numpy as np

from ocsvm_cli.arrays import Bools, Floats, Ints
from ocsvm_cli.kernels import compute_distances
from ocsvm_cli.model.fitted_svm import FittedSvm, score_regimes
from ocsvm_cli.model.scores import apply_threshold
from ocsvm_cli.parallel.threads import run_tasks, split_range
from ocsvm_cli.preprocessing.row_hash import RowHashes, hash_rows
from ocsvm_cli.preprocessing.statistics import select_evenly_spaced
from ocsvm_cli.preprocessing.transform import Transform
lazy from ocsvm_cli.model.model import FittedModel

TILE_ENTRIES = 2**19
UFUNC_BUFFER_SIZE = 256
"""NumPy copies strided rows that are shorter than its buffer, which triples an addition's time."""
NEIGHBOR_COUNT = 32
"""The support vectors that are averaged into a row's reference values."""
MIN_RARE_LEVEL_RARITY = 1.0
"""A level is rare under about a quarter of the mean frequency of the levels."""
MIN_REFERENCE_P_VALUE = 0.1
"""A reason compares a row only with support vectors whose own p-value is above this."""
MAX_REASON_CANDIDATES = 3000
"""Scoring them costs their number times that of the support vectors. Indices need 16 bits."""
MIN_REASON_NU = 0.5
"""Under this, the support vectors are mostly unusual rows, so other training rows are added."""


class Attributor:
    """The rows and the distances by which the scores of a model are explained."""

    def __init__(self, model: FittedModel) -> None:
        self._svms, self._imputer = model.svms, model.imputer
        self._accepted = [_select_accepted(model, s) if s.kernel.radial else s for s in model.svms]
        self._other_views: list[tuple[Transform, float]] = []
        """Each transform, and the slope of the score in its distance over that in the local one."""
        if (rank := model.rank_view) is not None and model.local_surprise is not None:
            local_slope = model.svms[0].kernel.gamma / model.local_surprise.tail_width
            slope = rank.share * rank.svm.kernel.gamma / rank.surprise.tail_width
            self._other_views = [(rank.svm.transform, slope / ((1 - rank.share) * local_slope))]

    def attribute_rows(self, rows: Floats) -> tuple[Floats, Floats]:
        rows = self._imputer.fill_optional(rows)
        filled = self._imputer.fill_missing(rows)
        missing = ~np.isfinite(rows)
        row_hashes = hash_rows(rows)
        contributions, references = np.empty((2, *rows.shape))
        regimes = np.zeros(len(rows), np.intp)
        if len(self._svms) > 1:
            regimes = score_regimes(self._svms, filled, row_hashes, missing)[2]

        def attribute_tile(svm: FittedSvm, tile: Ints) -> None:
            contributions[tile], references[tile] = (
                self._attribute_by_distance(svm, filled[tile], row_hashes[tile], missing[tile])
                if svm.kernel.radial
                else _attribute_by_replacement(svm, filled[tile])
            )

        for regime, svm in enumerate(self._accepted):
            group = np.flatnonzero(regimes == regime)
            width = max(len(svm.alpha), NEIGHBOR_COUNT * svm.support_points.shape[1])
            tiles = [group[tile] for tile in split_range(len(group), 1 + TILE_ENTRIES // width)]
            run_tasks(partial(attribute_tile, svm), tiles)
        contributions[missing] = np.where(np.isnan(rows[missing]), -np.inf, np.inf)
        return contributions, references

    def _attribute_by_distance(
        self, svm: FittedSvm, rows: Floats, row_hashes: RowHashes, missing: Bools
    ) -> tuple[Floats, Floats]:
        """`rows` are finite, and `missing` masks their imputed cells."""
        self_indices = svm.find_support_indices(row_hashes, len(rows))
        neighbors, typical = _find_neighbors(svm, rows, missing, self_indices)
        contributions = svm.transform.attribute_distances(rows, typical, missing)
        for transform, weight in self._other_views:
            contributions += weight * transform.attribute_distances(rows, typical, missing)
        # The quoted row is the one closest to the typical values in the features that contribute.
        errors = np.abs(neighbors - typical)
        errors /= np.maximum(np.abs(rows - typical).clip(1e-300), errors)
        costs = np.einsum("kid,id->ik", errors, contributions.clip(0))
        references = neighbors[costs.argmin(axis=1), np.arange(len(rows))]
        for category in svm.transform.categories:
            # A rare level contributes even where the nearest normal rows have a rare level too.
            index = category.column_index
            rarities = category.compute_rarities(np.array([rows[:, index], references[:, index]]))
            both_rare = rarities.min(axis=0) > MIN_RARE_LEVEL_RARITY
            contributions[both_rare, index] += rarities[0, both_rare] ** 2
            references[both_rare, index] = category.mode
        return contributions, references


def _select_accepted(model: FittedModel, svm: FittedSvm) -> FittedSvm:
    """Return `svm` with the rows that a reason may quote as its support vectors."""
    svm = svm.select_support(select_evenly_spaced(len(svm.alpha), MAX_REASON_CANDIDATES))
    if model.threshold is None:
        # Without a fixed threshold, as in a time series, rank by leave-one-out score.
        # An outlier's α is its fraction of the training rows, divided by ν.
        order = np.argsort(svm.score_rows(svm.rows, svm.row_hashes)[0], kind="stable")
        fractions = svm.nu * (svm.alpha.sum() - svm.alpha[order].cumsum() + svm.alpha[order])
        accepted = np.sort(order[fractions > MIN_REFERENCE_P_VALUE])
        return svm.select_support(accepted) if 2 * len(accepted) > len(order) else svm
    if (complete := hash_rows(svm.rows) == svm.row_hashes).mean() > 0.1:
        svm = svm.select_support(np.flatnonzero(complete))  # no imputed value is quoted
    if model.missing_value_probes is not None and svm.nu < MIN_REASON_NU:
        rows = np.unique(np.vstack([svm.rows, model.missing_value_probes.rows]), axis=0)
        counts = np.ones(len(rows), np.intp)
        svm = replace(svm, rows=rows, alpha=counts.astype(float), duplicate_counts=counts)
        svm = svm.rehash_rows()
    scores = model.score(svm.rows, model.threshold.rule)
    flags = apply_threshold(scores, model.threshold.model_copy(update={"fdr": None})).flag
    grades = np.where(flags, 0, 2 - (scores.p_value <= MIN_REFERENCE_P_VALUE))
    return svm.select_support(np.flatnonzero(grades == grades.max()))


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
    # Most multipliers equal the largest, so their distances keep all digits, however small.
    with np.errstate():  # restores the buffer size
        np.setbufsize(UFUNC_BUFFER_SIZE)
        costs += np.log(svm.alpha.max() / svm.alpha) / svm.kernel.gamma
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
    # With the index in the low 16 bits of each cost, a partition of the values replaces an
    # argpartition, which is several times slower. Non-negative floats sort as their bits do.
    count = min(NEIGHBOR_COUNT, costs.shape[1])
    keys = costs.view(np.int64)
    keys.view(np.uint16)[:, ::4] = np.arange(costs.shape[1], dtype=np.uint16)  # little-endian
    keys.partition(count - 1)
    keys = np.sort(keys[:, :count]).T.copy()
    return (keys & ~0xFFFF).view(float), keys & 0xFFFF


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
