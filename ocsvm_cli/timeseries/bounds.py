"""Bounds on single features, beside the kernel: they add to a score only when far exceeded."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ocsvm_cli.arrays import Aligned, Bools, Floats, Ints
from ocsvm_cli.model.scores import Scores

MAX_DISTANCE = 1e14


class Bound(NamedTuple):
    """The tolerated range of one feature, in standard deviations from its training median."""

    column: int
    below: float
    above: float
    scale: float | None = None
    """The unit of `below` and `above`, if it is not the standard deviation."""


@dataclass(frozen=True, eq=False)
class FeatureBounds:
    """One entry for each bounded feature. `below` and `above` are in units of `scales`."""

    columns: Aligned[Ints]
    centers: Aligned[Floats]
    scales: Aligned[Floats]
    below: Aligned[Floats]
    above: Aligned[Floats]

    @classmethod
    def fit(cls, bounds: Sequence[Bound], rows: Floats) -> FeatureBounds:
        """Estimate the center and the scale of each bounded column of the training `rows`."""
        columns = np.array([bound.column for bound in bounds], np.intp)
        known = [values[np.isfinite(values)] for values in rows[:, columns].T]
        return cls(
            columns,
            np.array([np.median(values) for values in known], float),
            np.array([b.scale or v.std() or 1.0 for b, v in zip(bounds, known, strict=True)]),
            np.array([bound.below for bound in bounds], float),
            np.array([bound.above for bound in bounds], float),
        )

    def add_penalties(self, scores: Scores, rows: Floats) -> Floats:
        """Add each row's squared distance beyond the bounds to `scores`; return it by column."""
        if not len(self.columns):
            return rows[:, :0]
        distances = (rows[:, self.columns] - self.centers) / self.scales
        limits = np.where(distances < 0, self.below, self.above)
        penalties = np.fmax(np.minimum(np.abs(distances), MAX_DISTANCE) ** 2 - limits**2, 0.0)
        totals = penalties.sum(axis=1)
        # After a gap, a row may lack all of the kernel's features. Its bounds still apply.
        if (is_unscored := np.isnan(scores.score)).any():
            is_unscored &= ~np.isnan(distances).all(axis=1)
            scores.score[is_unscored] = scores.margin[is_unscored] = scores.slack[is_unscored] = 0.0
        scores.score[:] += totals
        scores.margin[:] -= totals
        return np.asarray(penalties)

    def clip_rows(self, rows: Floats) -> Floats:
        """Return the nearest value within the bounds, for each bounded column of `rows`."""
        low, high = self.centers - self.below * self.scales, self.centers + self.above * self.scales
        return np.asarray(rows[:, self.columns].clip(low, high))

    def add_reasons(
        self, scores: Scores, rows: Floats, penalties: Floats, requested: Bools
    ) -> None:
        """Name the bounded feature where its penalty is most of a requested row's score."""
        is_dominant = requested & (2 * penalties.sum(axis=1) > np.abs(scores.score))
        if is_dominant.any():
            largest = penalties[is_dominant].argmax(axis=1)
            scores.top_features[is_dominant] = -1
            scores.top_features[is_dominant, 0] = self.columns[largest]
            nearest = self.clip_rows(rows[is_dominant])
            scores.reference_values[is_dominant, 0] = nearest[np.arange(len(largest)), largest]
