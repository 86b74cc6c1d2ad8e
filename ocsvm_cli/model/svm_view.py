"""The scores of one view's SVMs, for rows that may have missing or infinite values.

Fewer values give lower scores. So some training rows, the probes, are scored whole and again with
values masked, and the quantiles of the masked scores are mapped to those of the whole ones. This is
missing-data augmentation (Zaffran, Dieuleveut, Josse and Romano, 2023), by pattern where a count
of missing values has few patterns, and otherwise by that count.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from ocsvm_cli.arrays import Bools, Floats, Ints
from ocsvm_cli.model.fitted_svm import FittedSvm, score_regimes
from ocsvm_cli.preprocessing.imputation import MedianImputer
from ocsvm_cli.preprocessing.row_hash import RowHashes, hash_rows
from ocsvm_cli.preprocessing.statistics import select_by_weight
from ocsvm_cli.preprocessing.unique_rows import WeightedRows

INFINITY_SCORE = 1e30
"""The score of a row with an infinite value. It is finite so that metrics and plots can use it."""
PROBE_COUNT = 384
QUANTILE_LEVELS = (0.02, 0.25, 0.5, 0.7, 0.85, 0.95)
"""Beyond the last, scores are only shifted: a higher quantile would rest on too few rows."""
MAX_PATTERN_COUNT = 32
"""A count of missing values with more patterns than this gets one map for all of them."""
MAX_COUNT_STEPS = 16
"""With more features, the maps of some counts are interpolated between those of others."""
MIN_KNOT_DISTANCE = 1e-6
"""Quantiles that differ by less than this fraction of the scores' range are one value."""
BOUNDARY_TOLERANCE = 1e-6
"""A score mapped to under this fraction of itself is on the boundary, where discrete rows tie."""


@dataclass(frozen=True, eq=False)
class MissingValueProbes:
    """Complete training rows (probes, features), and how often each feature was missing."""

    rows: Floats
    missing_fractions: Floats


def select_probes(sample: WeightedRows) -> MissingValueProbes:
    """Draw the probes from `sample`, whose missing values have been imputed."""
    indices = select_by_weight(sample.weights, min(PROBE_COUNT, int(sample.duplicate_counts.sum())))
    fractions = np.zeros(sample.rows.shape[1]) if sample.missing is None else sample.missing.mean(0)
    return MissingValueProbes(sample.rows.take(indices, axis=0), fractions)


@dataclass(frozen=True, eq=False)
class SvmView:
    """A row gets its lowest score over `svms`, one for each regime, whatever the other rows are."""

    svms: tuple[FittedSvm, ...]
    imputer: MedianImputer
    probes: MissingValueProbes | None
    _quantiles: dict[tuple[bytes | int, bool], Floats] = field(default_factory=dict, init=False)

    def score_rows(
        self, rows: Floats, row_hashes: RowHashes | None, fold_svms: Sequence[FittedSvm] = ()
    ) -> tuple[Floats, Floats, Ints]:
        """Return each row's score, margin and regime, under `fold_svms` if they are given.

        Without `row_hashes`, as under the `boundary` rule, a support vector keeps its own term.
        """
        svms = fold_svms or self.svms
        finite = np.isfinite(rows)
        missing = None if finite.all() else ~finite
        filled = rows if missing is None else np.where(finite, rows, self.imputer.medians)
        scores, f, regimes = score_regimes(svms, filled, row_hashes, missing)
        rho = np.array([svm.certificate.rho for svm in svms])[regimes]
        if missing is None and np.isfinite(scores).all():
            return scores, f - rho, regimes
        # A value so large that the kernel overflows counts as infinite.
        infinite = np.isinf(rows).any(axis=1) | ~np.isfinite(scores)
        if (incomplete := ~finite.all(axis=1) & ~infinite).any():
            masks = ~finite[incomplete]
            keeps_ties = row_hashes is None
            scores[incomplete] = self._map_scores(scores[incomplete], masks, keeps_ties)
            mapped_f = rho * np.exp(-scores) if svms[0].kernel.radial else rho - scores
            f[incomplete] = mapped_f[incomplete]
        scores[infinite] = INFINITY_SCORE
        return scores, np.where(infinite, -np.abs(rho), f - rho), regimes

    def _map_scores(self, scores: Floats, missing: Bools, keeps_ties: bool) -> Floats:
        """Return the `scores` of rows with the cells `missing` on the scale of complete rows."""
        mapped, counts = np.empty(len(scores)), missing.sum(axis=1)
        complete_quantiles = self._interpolate_count(0, keeps_ties)

        def map_group(group: Ints, knots: Floats) -> None:
            distinct = np.diff(knots, prepend=-np.inf) > MIN_KNOT_DISTANCE * np.ptp(knots) + 1e-9
            shifts = (complete_quantiles - knots)[distinct]
            mapped[group] = scores[group] + np.interp(scores[group], knots[distinct], shifts)

        for count in np.unique(counts).tolist():
            indices = np.flatnonzero(counts == count)
            if math.comb(self._maskable_count, count) > MAX_PATTERN_COUNT:
                map_group(indices, self._interpolate_count(count, keeps_ties))
                continue
            pattern_hashes = hash_rows(missing[indices].astype(float))
            for pattern_hash in np.unique(pattern_hashes):
                group = indices[pattern_hashes == pattern_hash]
                map_group(group, self._compute_quantiles(missing[group[0]], keeps_ties))
        mapped[np.abs(mapped) < BOUNDARY_TOLERANCE * np.abs(scores)] = 0.0
        return mapped

    def _interpolate_count(self, count: int, keeps_ties: bool) -> Floats:
        """Return the quantiles of the probes' scores with `count` features masked at random."""
        step = math.ceil(max(self._maskable_count, 1) / MAX_COUNT_STEPS)
        low = count - count % step
        quantiles = self._compute_quantiles(low, keeps_ties)
        if count == low:
            return quantiles
        high = min(low + step, self._maskable_count)
        slopes = (self._compute_quantiles(high, keeps_ties) - quantiles) / (high - low)
        return quantiles + slopes * (count - low)

    def _compute_quantiles(self, mask: Bools | int, keeps_ties: bool) -> Floats:
        """Score the probes without the features `mask`, or without that many, on first use.

        A probe is scored without its own term, as a new row is. With `keeps_ties`, one that has
        copies keeps it, as a new row that equals them does under the `boundary` rule.
        """
        key = mask if isinstance(mask, int) else mask.tobytes(), keeps_ties
        if key not in self._quantiles:
            rows, mask_ranks, svms = self._masking
            row_hashes = hash_rows(rows)
            if keeps_ties:
                copies = [np.repeat(svm.row_hashes, svm.duplicate_counts) for svm in svms]
                hashes, counts = np.unique(np.concatenate(copies), return_counts=True)
                row_hashes[np.isin(row_hashes, hashes[counts > 1])] = 0  # matches no row
            missing = mask_ranks < mask if isinstance(mask, int) else np.tile(mask, (len(rows), 1))
            filled = np.where(missing, self.imputer.medians, rows)
            scores = score_regimes(svms, filled, row_hashes, missing)[0]
            self._quantiles[key] = np.quantile(scores, QUANTILE_LEVELS)
        return self._quantiles[key]

    @cached_property
    def _masking(self) -> tuple[Floats, Ints, list[FittedSvm]]:
        """The probes, the order in which each loses its features, and SVMs that recognize them."""
        assert self.probes is not None
        rows = self.probes.rows
        fractions = self.probes.missing_fractions.clip(1e-3, 1 - 1e-3)
        # The k highest priorities are a draw of k features, by the odds of each being missing.
        noise = np.random.default_rng(0).gumbel(size=rows.shape)
        priorities = np.log(fractions / (1 - fractions)) + noise
        priorities[:, self.imputer.filled_columns] = -np.inf
        return rows, (-priorities).argsort().argsort(), [svm.rehash_rows() for svm in self.svms]

    @cached_property
    def _maskable_count(self) -> int:
        return len(self.imputer.medians) - len(self.imputer.filled_columns)
