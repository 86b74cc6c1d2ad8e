"""The kernel views: One-Class SVMs on embedded subsequences (Ma and Perkins, 2003)."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cache, cached_property
from typing import Protocol

import numpy as np
from numpy.typing import NDArray

from ocsvm_cli.arrays import Aligned, Bools, Floats, Ints, Transient
from ocsvm_cli.kernels import Kernel, KernelExpansion
from ocsvm_cli.model.hyperparameters import NEIGHBOR_COUNT, solve_gamma
from ocsvm_cli.solver import Certificate, Problem, solve
from ocsvm_cli.timeseries.views.scores import ViewKind
from ocsvm_cli.timeseries.views.signals import MAX_FILLED_ROWS, Windows
from ocsvm_cli.timeseries.views.tails import Tails, spread_indices

MAX_BLOCKS = 16
"""A longer subsequence is embedded as this many block means."""
STRIDES_PER_WINDOW = 8
TAPER = 4.0
"""A block's weight falls by exp(−this) over the window, so that a score follows the newest rows."""
DEVIATION_FLOOR = 0.2
"""Added to a subsequence's deviation before it is normalized, relative to the median one."""
MAX_TRAINING_POINTS, HELD_OUT_GROUPS = 400, 5
NU = 0.5
RESOLUTION, MIN_RESOLUTION = 0.02, 1e-3
"""The smallest tail width of a distance: relative to the points' spread, and absolute."""


class PointDetector(Protocol):
    """A detector of embedded subsequences."""

    def score_points(self, points: Floats, is_excluded: Bools | None = None) -> Floats:
        """Return the scores, as if the training points in `is_excluded` had not been seen."""


type PointFitter = Callable[[Floats], PointDetector]


@dataclass(frozen=True, eq=False)
class SubsequenceSvm:
    """An RBF One-Class SVM whose score, √(−log f / γ), is a soft distance to the nearest point."""

    support_points: Aligned[NDArray[np.float32]]
    """In single precision, which holds the training points exactly."""
    alpha: Aligned[Floats]
    gamma: float
    certificate: Certificate
    source_indices: Transient[Ints] = field(default_factory=lambda: np.empty(0, np.intp))
    """The index of each support vector among the training points."""

    @classmethod
    def fit(cls, points: Floats, tol: float) -> SubsequenceSvm:
        """Solve to the duality gap `tol`."""
        points = points.astype(np.float32).astype(float)
        gamma = solve_gamma(points, "rbf", min(NEIGHBOR_COUNT, len(points) / 4))
        gamma = min(gamma or np.inf, MIN_RESOLUTION**-2)
        solution = solve(Problem(points, None, NU, Kernel("rbf", gamma)), tol=tol)
        support = np.flatnonzero(solution.alpha > 0)
        support_points = points[support].astype(np.float32)
        return cls(support_points, solution.alpha[support], gamma, solution.certificate, support)

    @cached_property
    def _expansion(self) -> KernelExpansion:
        centers = self.support_points.astype(float)
        return KernelExpansion(Kernel("rbf", self.gamma), centers, self.alpha)

    def score_points(self, points: Floats, is_excluded: Bools | None = None) -> Floats:
        expansion = self._expansion
        if is_excluded is not None and (is_kept := ~is_excluded[self.source_indices]).any():
            alpha = self.alpha[is_kept] / self.alpha[is_kept].sum()
            expansion = KernelExpansion(expansion.kernel, expansion.centers[is_kept], alpha)
        log_sums = expansion.compute_log_sums(points)
        return np.asarray(np.sqrt(np.maximum(-log_sums, 0.0) / self.gamma))


@dataclass(frozen=True, eq=False)
class SubsequenceView:
    """One detector for each of `positions`, or for the joint view one for all of them."""

    kind: ViewKind
    window: int
    positions: Ints
    deviation_floors: Floats
    detectors: tuple[PointDetector, ...]
    tails: Tails
    training_rows: Transient[Ints] = field(default_factory=lambda: np.empty(0, np.intp))
    """The number of the last row of each training point."""

    @classmethod
    def fit(
        cls,
        kind: ViewKind,
        window: int,
        positions: Ints,
        training: Windows,
        fit_points: PointFitter,
    ) -> SubsequenceView:
        """Fit on all of `training`, and measure the tails at its `ends`."""
        ends = np.flatnonzero(training.history_counts >= window - 1)
        ends = ends[: -(window // 4)]  # else the next rows would match their own beginning
        ends = ends[spread_indices(len(ends), MAX_TRAINING_POINTS)]
        tails, numbers = Tails(*np.empty((3, 0))), training.row_numbers[ends]
        view = cls(ViewKind.SHAPE, window, positions, np.empty(0), (), tails, numbers)
        if kind == ViewKind.NORMALIZED_SHAPE:
            deviations = np.median(_measure_deviations(view._embed_windows(training, ends)), (1, 2))
            view = replace(view, deviation_floors=DEVIATION_FLOOR * deviations + MIN_RESOLUTION)
        view = replace(view, kind=kind)
        points = view._embed_windows(training, ends)
        view = replace(view, detectors=tuple(map(fit_points, points)))
        min_widths = MIN_RESOLUTION + RESOLUTION * np.sqrt(points.var(axis=1).sum(axis=1))
        distances = view._get_held_out_distances(training)
        fractions = np.array([window / len(training.row_numbers)])
        tails = Tails.fit(distances[None], fractions, min_widths, is_two_sided=False)
        tails.slopes[:] = 1.0  # a known shape is near a support vector, and needs no compression
        return replace(view, tails=tails)

    @property
    def windows(self) -> tuple[int, ...]:
        return (self.window,)

    def compute_scores(self, inputs: Windows) -> Floats:
        """Return z, shape (1, detector, end). New rows are scored at a stride."""
        if inputs.is_held_out:
            z = self.tails.compute_z(self._get_held_out_distances(inputs)[None], is_training=True)
        else:
            ends, indices = inputs.get_strided_ends(max(self.window // STRIDES_PER_WINDOW, 1))
            z = self._get_strided_z(inputs, ends).take(indices, axis=2)
        if inputs.has_missing_values():
            z[0, self._find_affected(np.isnan(inputs.values[:, inputs.ends]))] = 0.0
        return z

    @cached_property
    def _last_z(self) -> dict[bytes, Floats]:
        """By the values of its window. A stream asks for the same window until the next stride."""
        return {}

    def _get_strided_z(self, inputs: Windows, ends: Ints) -> Floats:
        key, end = b"", int(ends[0])
        if len(ends) == 1 and inputs.history_counts[end] >= self.window + MAX_FILLED_ROWS:
            key = inputs.values[:, end - self.window - MAX_FILLED_ROWS : end + 1].tobytes()
        if (z := self._last_z.get(key)) is None:
            z = self.tails.compute_z(self._compute_distances(inputs, ends)[None])
            if key:
                self._last_z.clear()
                self._last_z[key] = z
        return z

    def _get_held_out_distances(self, inputs: Windows) -> Floats:
        key = self.kind, self.window
        return inputs.get_cached(key, lambda: self._compute_distances(inputs, inputs.ends))

    def _find_affected(self, is_missing: Bools) -> Bools:
        """From a mask (feature, end) to a mask (detector, end)."""
        mask = is_missing[self.positions]
        return np.asarray(mask.any(axis=0, keepdims=True)) if self.kind == ViewKind.JOINT else mask

    def _compute_distances(self, inputs: Windows, ends: Ints) -> Floats:
        """Return the scores (detector, end); NaN for a window that is incomplete.

        Held out, a window is not compared with training windows that are near it in time.
        """
        distances = np.full((len(self.detectors), len(ends)), np.nan)
        complete = np.flatnonzero(inputs.history_counts[ends] >= self.window - 1)
        if not len(complete):
            return distances
        group_count = min(HELD_OUT_GROUPS, len(complete)) if inputs.is_held_out else 1
        for group in np.array_split(complete, group_count):
            is_excluded = None
            if inputs.is_held_out:
                first, last = inputs.row_numbers[ends[group[[0, -1]]]]
                rows = self.training_rows
                is_excluded = (first - self.window < rows) & (rows < last + self.window)
            for index, points in enumerate(self._embed_windows(inputs, ends[group])):
                distances[index, group] = self.detectors[index].score_points(points, is_excluded)
        if inputs.has_missing_values():
            recent = inputs.get_recent_values()
            unknown_counts = inputs.get_sums("unknown", self.window, lambda: 1.0 * np.isnan(recent))
            distances[self._find_affected(unknown_counts[:, ends] > 0)] = np.nan
        return distances

    def _embed_windows(self, inputs: Windows, ends: Ints) -> Floats:
        """Return the points, shape (detector, end, dimension)."""
        if self.kind == ViewKind.JOINT:
            return self._embed_state(inputs, ends)[None]
        block_count = min(self.window, MAX_BLOCKS)
        block_rows, weights = self.window // block_count, _compute_taper(block_count)
        sums = inputs.get_sums("filled", block_rows, inputs.get_filled_values)
        indices = ends[:, None] - block_rows * np.arange(block_count)
        points = np.stack([sums[position].take(indices) for position in self.positions.tolist()])
        points -= (points * weights).sum(axis=-1, keepdims=True)
        points *= np.sqrt(weights * block_count) / block_rows
        if self.kind == ViewKind.NORMALIZED_SHAPE:
            points /= _measure_deviations(points) + self.deviation_floors[:, None, None]
        return points

    def _embed_state(self, inputs: Windows, ends: Ints) -> Floats:
        """Each column's window mean and deviation, compressed so that no one of them dominates."""
        values, cells = inputs.get_filled_values(), (self.positions, ends[:, None])
        means = inputs.get_sums("filled", self.window, lambda: values)[cells] / self.window
        squares = inputs.get_sums("squares", self.window, lambda: values**2)[cells] / self.window
        return np.arcsinh(np.hstack([means, np.sqrt(np.maximum(squares - means**2, 0.0))]))


@cache
def _compute_taper(block_count: int) -> Floats:
    weights = np.exp(-TAPER * np.arange(block_count) / block_count)
    return np.asarray(weights / weights.sum())


def _measure_deviations(points: Floats) -> Floats:
    return np.asarray(np.sqrt((points * points).mean(axis=-1, keepdims=True)))
