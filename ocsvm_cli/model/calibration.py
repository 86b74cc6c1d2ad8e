"""Conformal p-values: the rank of a score among the held-out scores of the training rows."""

from dataclasses import dataclass

import numpy as np

from ocsvm_cli.arrays import Aligned, Floats, Ints
from ocsvm_cli.preprocessing.row_hash import RowHashes


@dataclass(frozen=True, eq=False)
class CalibrationDistribution:
    """The reference scores, and the p-value of every score between them."""

    scores: Floats
    """In ascending order."""
    tail_probabilities: Floats
    """The p-value of a score with this many reference scores under it; one longer than `scores`."""

    @classmethod
    def from_scores(
        cls, scores: Floats, weights: Floats, independent_counts: Ints | None = None
    ) -> CalibrationDistribution:
        """Weighted scores count as Kish's effective sample size, which is at most their number.

        `independent_counts` gives the independent rows behind each score; by default, one.
        """
        order = np.argsort(scores, kind="stable")
        counts = weights
        if len(weights):
            relative = weights / weights.max()
            squares = relative**2 / (1 if independent_counts is None else independent_counts)
            counts = relative * (relative.sum() / squares.sum())
        counts_at_least = np.r_[np.cumsum(counts[order][::-1])[::-1], 0.0]
        # Whole counts stay whole despite rounding errors, so that a p-value can equal a rate.
        whole = counts_at_least.round()
        counts_at_least = np.where(abs(counts_at_least - whole) < 1e-9, whole, counts_at_least)
        return cls(scores[order], (1 + counts_at_least) / (1 + counts_at_least[0]))

    @property
    def min_p_value(self) -> float:
        return float(self.tail_probabilities[-1])

    def compute_p_values(self, scores: Floats) -> Floats:
        p_values = self.tail_probabilities[self.scores.searchsorted(scores)]
        return np.where(np.isnan(scores), np.nan, p_values)

    def compute_cutoff(self, rate: float) -> float:
        """A score has a p-value of at most `rate` exactly when it is above this."""
        index = np.count_nonzero(self.tail_probabilities > rate) - 1
        return float(np.r_[self.scores, np.inf][index])


@dataclass(frozen=True, eq=False)
class Calibration:
    """The reference, and the held-out scores of the training rows that need theirs again."""

    reference: CalibrationDistribution
    row_hashes: Aligned[RowHashes]
    """Sorted: the training rows that influenced more than their own kernel term."""
    held_out_scores: Aligned[Floats]
    """The score of each of those under a fit that did not see it."""
