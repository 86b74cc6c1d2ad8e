"""Removing what is expected: from context columns such as a holiday, and from the time of day."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from ocsvm_cli.arrays import Aligned, Floats, Ints
from ocsvm_cli.config.features import Feature
from ocsvm_cli.features.formulas import SEASONS
from ocsvm_cli.timeseries.selection import SignalChoice
lazy from ocsvm_cli.timeseries.views.compiled import add_product

MAX_LEVELS = 64
"""Of a categorical context column, the most frequent levels get an effect each."""
RIDGE = 1e-3
MAX_PHASES, MIN_PROFILE_CYCLES = 336, 3


@dataclass(frozen=True, eq=False)
class ContextEffects:
    """A linear regression of each numeric feature on the context features.

    For a seasonal column the effect also scales with the seasonal median, so that a holiday
    may remove all of a weekday's orders, and all of a Sunday's.
    """

    features: Aligned[Ints]
    """The context feature of each regressor."""
    levels: Aligned[Floats]
    """The category code that each regressor indicates; NaN for a number."""
    centers: Aligned[Floats]
    median_features: Ints
    """Shape (2, feature): the value and the residual whose difference is its seasonal median."""
    coefficients: Floats
    """Shape (2, feature, regressor): the effects, and their factors of the seasonal median."""

    @classmethod
    def fit(
        cls,
        specs: Sequence[Feature],
        rows: Floats,
        context: Sequence[int],
        categorical: Sequence[int],
        measured: Sequence[int],
    ) -> ContextEffects:
        """Regress the `measured` features of `rows` on those in `context`."""
        features, levels = [], []
        for index in context:
            codes = np.array([np.nan])
            if index in categorical:
                codes, counts = np.unique(rows[:, index], return_counts=True)
                codes = codes[np.argsort(-counts, kind="stable")[:MAX_LEVELS]]
            features += [index] * len(codes)
            levels += codes.tolist()
        owners = np.array([_find_median_features(specs, each) for each in specs]).T
        centers, coefficients = np.zeros(len(levels)), np.zeros((2, len(specs), len(levels)))
        effects = cls(np.array(features), np.array(levels), centers, owners, coefficients)
        effects = replace(effects, centers=np.median(effects._encode_rows(rows), axis=1))
        regressors, medians = effects._encode_rows(rows), effects._compute_medians(rows)
        for index in measured:
            median, is_known = medians[index], np.isfinite(rows[:, index])
            if 2 * np.count_nonzero(median) > len(median):
                is_known &= median != 0
            else:  # a factor from the first rows of a cycle would not hold at its other phases
                median = np.zeros_like(median)
            if is_known.any():  # the median's own coefficient is fitted, but not removed
                inputs = np.vstack([regressors, regressors * median, median])[:, is_known]
                inputs -= inputs.mean(axis=1, keepdims=True)
                scales = np.abs(inputs).max(axis=1) + np.finfo(float).tiny
                inputs /= scales[:, None]
                gram = inputs @ inputs.T + RIDGE * np.eye(len(inputs))
                solution = np.linalg.solve(gram, inputs @ rows[is_known, index]) / scales
                coefficients[:, index] = solution[:-1].reshape(2, -1)
        return effects

    def remove_effects(self, rows: Floats) -> Floats:
        """Return `rows` as they would be in the usual context, and NaN for the context itself."""
        effects = np.zeros((2, *rows.T.shape))
        for effect, coefficients in zip(effects, self.coefficients, strict=True):
            add_product(effect, coefficients, self._encode_rows(rows))
        adjusted = rows - (effects[0] + effects[1] * self._compute_medians(rows)).T
        adjusted[:, self.features] = np.nan
        return np.asarray(adjusted)

    def _compute_medians(self, rows: Floats) -> Floats:
        """Return the seasonal median behind each feature, or 0; shape (feature, row)."""
        values = np.where(np.isinf(rows), np.nan, rows).T
        return np.asarray(np.nan_to_num(np.subtract(*values[self.median_features])))

    def _encode_rows(self, rows: Floats) -> Floats:
        """Return the centered regressors, shape (regressor, row). An unknown one is usual."""
        values, levels = rows.T[self.features], self.levels[:, None]
        centered = np.where(np.isnan(levels), values, values == levels) - self.centers[:, None]
        return np.ascontiguousarray(np.where(np.isfinite(values), centered, 0.0))


def _find_median_features(specs: Sequence[Feature], feature: Feature) -> tuple[int, int]:
    """A residual has the median of its own period, and other features that of the shortest."""
    indices = [index for index, each in enumerate(specs) if each.column == feature.column]
    seasonal = [i for i in indices if specs[i].period and feature.period in (None, specs[i].period)]
    return indices[0], next(iter(seasonal), indices[0])


@dataclass(frozen=True, eq=False)
class SeasonalProfile:
    """A column's mean at each phase of its cycle, over the learnt rows.

    A fault enters the seasonal median of recent cycles within days. It never enters this.
    """

    feature: int
    period: float
    means: Floats

    @classmethod
    def fit_all(
        cls, specs: Sequence[Feature], rows: Floats, choices: Sequence[SignalChoice], step: float
    ) -> tuple[SeasonalProfile, ...]:
        """Return the profile of each seasonal choice. The last feature is then the clock."""
        profiles = []
        for choice in (each for each in choices if specs[each.signal].period):
            period = SEASONS[str(specs[choice.signal].period)][0]
            known = rows[:, [choice.value, -1]][~np.isnan(rows[:, choice.value])]
            if np.ptp(known[:, 1]) >= MIN_PROFILE_CYCLES * period:
                means = np.zeros(min(round(period / step), MAX_PHASES))
                phases = (profile := cls(choice.value, period, means))._find_phases(known)
                counts, sums = (np.bincount(phases, w, len(means)) for w in (None, known[:, 0]))
                means[:] = np.where(counts, sums, np.nan) / np.maximum(counts, 1)
                means -= known[:, 0].mean()
                profiles.append(profile)
        return tuple(profiles)

    def _find_phases(self, rows: Floats) -> Ints:
        phases = np.rint(rows[:, -1] % self.period / self.period * len(self.means))
        return np.asarray(phases.astype(np.intp) % len(self.means))


def remove_profiles(rows: Floats, profiles: Sequence[SeasonalProfile]) -> Floats:
    """Return `rows` with each value as at an average phase; NaN at a phase without a mean."""
    rows = rows.copy() if profiles else rows
    for profile in profiles:
        rows[:, profile.feature] -= profile.means[profile._find_phases(rows)]
    return rows
