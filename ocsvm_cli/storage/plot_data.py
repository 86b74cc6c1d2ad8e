"""The contents of plots.npz: the arrays behind a run's figures."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ocsvm_cli.arrays import Bools, Floats, Ints

type Arrays = Mapping[str, NDArray[Any]]


@dataclass(frozen=True, eq=False)
class ScoreGrid:
    """Scores on a grid over the plane of two features."""

    x: Floats
    y: Floats
    scores: dict[str, Floats]
    """By detector, with shape (len(y), len(x))."""
    cutoff: float
    """The score above which a row is flagged; infinite where no such score exists."""


@dataclass(frozen=True, eq=False)
class Projection:
    """A sample of the scored rows and of the support vectors, in two dimensions."""

    row_indices: Ints
    """The position of each point in scores.csv."""
    points: Floats
    scores: dict[str, Floats]
    """By detector, for each point; empty if the second axis is the score."""
    support_points: Floats
    support_count: int
    """The number of support vectors before sampling."""
    axis_labels: list[str]
    grid: ScoreGrid | None = None


@dataclass(frozen=True, eq=False)
class PlotData:
    """What the figures need besides scores.csv and the tables."""

    projection: Projection | None = None
    curves: dict[str, Ints] = field(default_factory=dict)
    """By detector: true and false positive counts at falling thresholds, with shape (n, 2)."""
    labels: Floats | None = None
    signals: dict[str, Floats] = field(default_factory=dict)
    """A time series' raw columns, aligned with scores.csv, in order of relevance."""
    signal_flags: dict[str, Bools] = field(default_factory=dict)
    """By signal: the flags to mark on it. Empty before format 3."""
    price_name: str | None = None
    """The signal that is a price, if any."""
    reason_counts: dict[str, int] = field(default_factory=dict)
    """By input column, highest first: the number of flagged rows whose reason names it first."""

    def build_arrays(self) -> dict[str, NDArray[Any]]:
        """Return the arrays of plots.npz by name."""
        arrays: dict[str, ArrayLike] = {
            f"curve_{name}": curve for name, curve in self.curves.items()
        }
        if self.labels is not None:
            arrays["labels"] = self.labels.astype(np.float32)
        if self.signals:
            arrays |= {"signal_names": [*self.signals], "signals": [*self.signals.values()]}
            arrays["signal_flags"] = [*self.signal_flags.values()]
        arrays["reason_columns"] = np.array([*self.reason_counts], str)
        arrays["reason_counts"] = [*self.reason_counts.values()]
        if self.price_name is not None:
            arrays["price_name"] = self.price_name
        if projection := self.projection:
            arrays |= {f"score_{name}": scores for name, scores in projection.scores.items()}
            arrays |= {
                "shown": projection.row_indices,
                "points": projection.points,
                "support": projection.support_points,
                "n_support": projection.support_count,
                "axes": projection.axis_labels,
            }
            if grid := projection.grid:
                arrays |= {"grid_x": grid.x, "grid_y": grid.y, "cutoff": grid.cutoff}
                arrays |= {f"surface_{name}": scores for name, scores in grid.scores.items()}
        return {name: np.asarray(array) for name, array in arrays.items()}

    @classmethod
    def read_arrays(cls, arrays: Arrays) -> Self:
        """Return the plot data in the arrays of a plots.npz."""
        names = [*map(str, arrays.get("signal_names", ()))]
        counts = zip(arrays["reason_columns"], arrays["reason_counts"], strict=True)
        return cls(
            projection=_read_projection(arrays) if "points" in arrays else None,
            curves=_select_by_prefix(arrays, "curve_"),
            labels=arrays.get("labels"),
            signals=dict(zip(names, arrays.get("signals", ()), strict=True)),
            signal_flags=dict(zip(names, arrays.get("signal_flags", ()), strict=False)),
            price_name=str(arrays["price_name"]) if "price_name" in arrays else None,
            reason_counts={str(name): int(count) for name, count in counts},
        )


def _read_projection(arrays: Arrays) -> Projection:
    grid = None
    if "grid_x" in arrays:
        surfaces, cutoff = _select_by_prefix(arrays, "surface_"), arrays.get("cutoff", np.inf)
        grid = ScoreGrid(arrays["grid_x"], arrays["grid_y"], surfaces, float(cutoff))
    return Projection(
        row_indices=arrays["shown"],
        points=arrays["points"],
        scores=_select_by_prefix(arrays, "score_"),
        support_points=arrays["support"],
        support_count=int(arrays["n_support"]),
        axis_labels=arrays["axes"].tolist(),
        grid=grid,
    )


def _select_by_prefix(arrays: Arrays, prefix: str) -> dict[str, NDArray[Any]]:
    return {name.removeprefix(prefix): arrays[name] for name in arrays if name.startswith(prefix)}
