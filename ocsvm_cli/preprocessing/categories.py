"""The numeric encoding of a categorical column: indicators of frequent levels, and a rarity."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from ocsvm_cli.arrays import Aligned, Floats, Ints, Transient

MIN_INDICATOR_FREQUENCY = 0.02
"""Less frequent levels get no indicator, which limits a column to 50 of them."""
INDICATOR_VALUE = 2**0.5
"""Two levels are then 2 apart, like the two values of a balanced, z-scored 0/1 column."""


@dataclass(frozen=True, eq=False)
class CategoryEncoding:
    """The levels of one categorical column. `codes` is sorted, and `frequencies` sums to 1."""

    column_index: int
    codes: Aligned[Floats]
    frequencies: Aligned[Floats]
    unseen_frequency: float
    """That of one row: levels seen once are the evidence on unseen ones (Good and Turing)."""
    held_out_frequencies: Transient[Floats | None] = None
    """Each level's frequency without one of its rows, for scoring that row."""

    @cached_property
    def indicator_codes(self) -> Floats:
        return self.codes[self.frequencies >= MIN_INDICATOR_FREQUENCY]

    @property
    def mode(self) -> float:
        return float(self.codes[self.frequencies.argmax()])

    @cached_property
    def _rarities(self) -> Floats:
        """The rarity of each level, then that of an unseen one."""
        held_out = self.held_out_frequencies
        frequencies = self.frequencies if held_out is None else held_out
        frequencies = np.append(frequencies, 0.0).clip(self.unseen_frequency)
        ascending = np.sort(self.frequencies)
        rarer_count = np.searchsorted(ascending, frequencies)
        clipped_mass = np.r_[0.0, ascending.cumsum()][rarer_count]
        clipped_mass += frequencies * (len(ascending) - rarer_count)
        return np.asarray(clipped_mass**-0.5 - 1)

    def compute_rarities(self, codes: Floats) -> Floats:
        """Return 1/√m − 1 for each code, where m = Σ min(pᵢ, p) and p is the code's frequency.

        With few levels this is about the z-score of the level's 0/1 column. Equally frequent
        levels all get 0, however many there are.
        """
        indices = np.minimum(np.searchsorted(self.codes, codes), len(self.codes) - 1)
        return self._rarities[np.where(self.codes[indices] == codes, indices, -1)]

    def compute_indicators(self, codes: Floats) -> Floats:
        """Return a centered indicator column for each frequent level."""
        means = self.frequencies[self.frequencies >= MIN_INDICATOR_FREQUENCY]
        return np.asarray(INDICATOR_VALUE * ((codes[:, None] == self.indicator_codes) - means))

    def leave_one_out(self, codes: Floats, independent_counts: Ints) -> CategoryEncoding:
        """Return the encoding of a training row as a new one: without its own count.

        `codes` is the column that this encoding was fitted on.
        """
        counts = np.bincount(np.searchsorted(self.codes, codes), independent_counts)
        return replace(self, held_out_frequencies=self.frequencies * (1 - 1 / counts))


def fit_category_encoding(
    column_index: int, codes: Floats, weights: Floats, duplicate_counts: Ints
) -> CategoryEncoding:
    """Count the levels of a column of `codes`, which has no missing values."""
    levels, level_indices = np.unique(codes, return_inverse=True)
    frequencies = np.bincount(level_indices, weights) / weights.sum()
    unseen_frequency = 1 / float(duplicate_counts.sum())
    return CategoryEncoding(column_index, levels, frequencies, unseen_frequency)
