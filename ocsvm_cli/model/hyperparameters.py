"""What `auto` stands for. No choice uses labels, and each comes with its reason."""

import numpy as np

from ocsvm_cli.arrays import Floats
from ocsvm_cli.config.model import FitConfig
from ocsvm_cli.kernels import Kernel, compute_distances
from ocsvm_cli.model.robust_weights import DOWNWEIGHTED_FRACTION
from ocsvm_cli.preprocessing.statistics import compute_mean_and_std, select_evenly_spaced

# These three were chosen on the quality suite (docs/quality.md).
UNCONTAMINATED_NU, CONTAMINATED_NU = 0.5, 0.7
NEIGHBOR_COUNT = 6
"""The median row's kernel sum over the other rows, as a multiple of its largest term."""
CONTAMINATED_SAMPLE_SIZE = 2000
"""Clumps of anomalies grow with the file, so neighbors are counted among this many rows."""
PROBE_COUNT = 96
"""The rows whose neighbors are counted."""
BISECTION_STEP_COUNT = 8


class Hyperparameters:
    """What the settings of a fit imply, as far as that is known without the rows."""

    def __init__(self, config: FitConfig) -> None:
        self.config = config
        model = config.model
        preprocess = config.preprocess
        calibrated = config.threshold.rule == "calibrated"
        self.uncontaminated = model.trim == 0
        """Whether the user states that no training row is an anomaly."""
        self.adaptive = calibrated and model.given_gamma is None and Kernel(model.kernel).radial
        """Whether γ follows the spacing of the rows, which only calibration makes safe."""
        self.robust = self.adaptive and model.trim == "auto"
        """Whether rows of low density are downweighted, and gross outliers left out."""
        self.whitens = self.adaptive and model.kernel == "rbf" and preprocess.stretch
        self.whitens &= preprocess.scale == "zscore" and preprocess.pca is None
        self.multiple_views = self.whitens and model.views == "auto" and model.regimes == 1
        """Whether undated rows get the rank view and the global view too."""
        auto_nu = UNCONTAMINATED_NU if self.uncontaminated else CONTAMINATED_NU
        auto_nu = auto_nu if calibrated else config.threshold.rate
        self.nu = auto_nu if model.nu == "auto" else model.nu

    def choose_gamma(
        self, points: Floats, weights: Floats, kernel_name: str, neighbor_count: float
    ) -> float:
        """Return γ for the preprocessed rows `points`."""
        if self.adaptive and len(points) > 2:
            size = len(points) if self.uncontaminated else CONTAMINATED_SAMPLE_SIZE
            pool = points[select_evenly_spaced(len(points), size)]
            neighbor_count = min(neighbor_count, max(len(pool) / 4, 1.5))
            if gamma := solve_gamma(pool, kernel_name, neighbor_count):
                return gamma
        spreads = compute_mean_and_std(points, weights)[1]
        return 1 / float((spreads if kernel_name == "laplacian" else spreads**2).sum() or 1.0)


def solve_gamma(points: Floats, kernel_name: str, neighbor_count: float) -> float | None:
    """Return the γ at which the median row's kernel sum is `neighbor_count` × its largest term."""
    probes = select_evenly_spaced(len(points), PROBE_COUNT)
    distances = compute_distances(Kernel(kernel_name), points[probes], points)
    distances[np.arange(len(probes)), probes] = np.inf
    count = min(int(8 * neighbor_count), len(points) - 1)
    nearest = np.sort(np.partition(distances, count - 1)[:, :count])
    excess = nearest - nearest[:, :1]
    # Where many neighbors are equally near, their distance itself sets the scale.
    unit = max(np.median(excess[:, min(int(neighbor_count), count - 1)]), np.median(nearest) / 100)
    if not 0 < unit < np.inf:
        return None
    exponents = np.minimum(excess / unit, 1e6).astype(np.float32)
    low, high = -2.0, 3.0  # bounds on log(γ × unit)
    for _ in range(BISECTION_STEP_COUNT):
        middle = (low + high) / 2
        terms = np.exp(np.maximum(exponents * -np.float32(np.exp(middle)), -50))
        too_wide = 2 * np.count_nonzero(terms.sum(axis=1) > neighbor_count) > len(probes)
        low, high = (middle, high) if too_wide else (low, middle)
    return float(np.exp((low + high) / 2) / unit)


def describe_hyperparameters(config: FitConfig, gammas: list[float]) -> list[str]:
    """Return a sentence for each setting that was left to `auto`."""
    resolved, model = Hyperparameters(config), config.model
    gamma = "γ = " + ", ".join(f"{value:.4g}" for value in gammas)
    sentences = []
    if resolved.adaptive:
        sentences.append(
            f"{gamma}: a typical row's kernel then reaches about {NEIGHBOR_COUNT} "
            "neighbours (fewer in a small file), so the boundary follows the shape of the data."
        )
    elif model.given_gamma is None and model.kernel not in ("linear", "precomputed"):
        sentences.append(f"{gamma}: one over the features' total variance, for a smooth boundary.")
    if model.nu == "auto" and config.threshold.rule == "boundary":
        sentences.append(
            f"ν = {resolved.nu:g}: the rate, since the boundary itself decides the flags."
        )
    elif model.nu == "auto":
        effect = (
            "the boundary may enclose clean rows tightly"
            if resolved.uncontaminated
            else "no few rows can carry much weight"
        )
        sentences.append(
            f"ν = {resolved.nu:g}, so that {effect}. Calibration sets the alarm rate, not ν."
        )
    if resolved.robust:
        sentences.append(
            f"The {DOWNWEIGHTED_FRACTION:.0%} of training rows of lowest density under a wide "
            "kernel get reduced weights, in case they are anomalies; they still count in the "
            "p-values. For rows known to be clean, set model.trim=0."
        )
    if resolved.whitens:
        sentences.append(
            "Directions in which the training rows barely vary are stretched, so that a broken "
            "relation between features shows."
        )
    return sentences
