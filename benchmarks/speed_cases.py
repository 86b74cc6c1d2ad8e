"""The inputs that the fit is timed on."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np


@dataclass(frozen=True)
class Case:
    """`load` takes the ADBench directory. γ is `gamma`, or else `gamma_factor` / columns."""

    name: str
    load: Callable[[Path], np.ndarray]
    nu: float
    gamma: float | None = None
    gamma_factor: float = 1.0

    def load_rows(self, directory: Path) -> tuple[np.ndarray, float]:
        """Return the z-scored rows, and γ."""
        rows = standardize_rows(self.load(directory))
        return rows, self.gamma or self.gamma_factor / rows.shape[1]


def standardize_rows(rows: np.ndarray) -> np.ndarray:
    rows = np.ascontiguousarray(rows, dtype=float)
    std = rows.std(axis=0)
    return (rows - rows.mean(axis=0)) / np.where(std > 0, std, 1.0)


def generate_valley(row_count: int = 1030) -> np.ndarray:
    """Return the first study's rows, with every group scaled up."""
    rng = np.random.default_rng(3)
    regime_size = round(row_count * 500 / 1030)
    groups = []
    for mean, variance, covariance in ((-2.5, 0.18, 0.07), (2.5, 0.22, -0.09)):
        matrix = np.array([[variance, covariance], [covariance, variance]])
        samples = rng.multivariate_normal([mean, mean], matrix, int(1.8 * regime_size))
        distances = ((samples - mean) @ np.linalg.inv(matrix) * (samples - mean)).sum(axis=1)
        groups.append(samples[distances < 6][:regime_size])
    groups.append(rng.multivariate_normal([0, 0], 0.1 * np.eye(2), row_count - 2 * regime_size))
    return np.vstack(groups)


def create_adbench_loader(name: str, row_count: int | None = None) -> Callable[[Path], np.ndarray]:
    return lambda directory: np.load(directory / f"{name}.npz")["X"][:row_count]


SUITE = [
    Case("valley", lambda _: generate_valley(50_000), 0.05, gamma=1.0),
    Case("valley", lambda _: generate_valley(30_000), 0.5, gamma=1.0),
    Case("shuttle", create_adbench_loader("32_shuttle"), 0.05),
    Case("shuttle", create_adbench_loader("32_shuttle"), 0.05, gamma=2.0),
    Case("magic.gamma", create_adbench_loader("22_magic.gamma"), 0.1),
    Case("magic.gamma", create_adbench_loader("22_magic.gamma"), 0.05, gamma=1.0),
    Case("mnist", create_adbench_loader("24_mnist"), 0.1),
    Case("campaign", create_adbench_loader("5_campaign"), 0.05),
    Case("cover", create_adbench_loader("10_cover", 60_000), 0.05),
    Case("satellite", create_adbench_loader("30_satellite"), 0.5),
]


def create_seeded_loader(
    generate: Callable[[np.random.Generator], np.ndarray],
) -> Callable[[Path], np.ndarray]:
    return lambda _: generate(np.random.default_rng(0))


def generate_mixture(rng: np.random.Generator, row_count: int, column_count: int) -> np.ndarray:
    centers = 3 * rng.standard_normal((6, column_count))
    return centers[rng.integers(6, size=row_count)] + rng.standard_normal((row_count, column_count))


def generate_factors(rng: np.random.Generator, row_count: int, column_count: int) -> np.ndarray:
    loadings = rng.standard_normal((12, column_count))
    return rng.standard_normal((row_count, 12)) @ loadings + rng.standard_normal(
        (row_count, column_count)
    )


WIDER = [
    Case("Gaussian", create_seeded_loader(lambda rng: rng.standard_normal((40_000, 1))), 0.1),
    Case(
        "Student t, 2 degrees",
        create_seeded_loader(lambda rng: rng.standard_t(2, (40_000, 5))),
        0.05,
    ),
    Case("log-normal", create_seeded_loader(lambda rng: rng.lognormal(size=(20_000, 8))), 0.9),
    Case("six clusters", create_seeded_loader(lambda rng: generate_mixture(rng, 50_000, 20)), 0.01),
    Case(
        "six clusters",
        create_seeded_loader(lambda rng: generate_mixture(rng, 30_000, 3)),
        0.2,
        gamma_factor=20,
    ),
    Case(
        "uniform", create_seeded_loader(lambda rng: rng.random((30_000, 4))), 0.1, gamma_factor=0.1
    ),
    Case(
        "counts, mostly duplicates",
        create_seeded_loader(lambda rng: rng.poisson(2, (50_000, 4))),
        0.1,
    ),
    Case(
        "twelve factors",
        create_seeded_loader(lambda rng: generate_factors(rng, 15_000, 1500)),
        0.05,
    ),
    Case("ALOI", create_adbench_loader("1_ALOI"), 0.1),
    Case("smtp", create_adbench_loader("34_smtp"), 0.02),
    Case("http", create_adbench_loader("16_http", 80_000), 0.05),
    Case("celeba", create_adbench_loader("8_celeba", 40_000), 0.1),
]
"""Heavy tails, 1 to 1,500 columns, duplicates, ν from 0.01 to 0.9, narrow and wide kernels."""

FLAT = [
    Case(
        "Gaussian",
        create_seeded_loader(lambda rng: rng.standard_normal((20_000, 2))),
        0.1,
        gamma=1.0,
    ),
    Case(
        "Gaussian",
        create_seeded_loader(lambda rng: rng.standard_normal((20_000, 2))),
        0.3,
        gamma=6.0,
    ),
    Case(
        "Gaussian",
        create_seeded_loader(lambda rng: rng.standard_normal((20_000, 3))),
        0.05,
        gamma=2.0,
    ),
    Case("uniform", create_seeded_loader(lambda rng: rng.random((20_000, 2))), 0.1, gamma=20.0),
    Case("Laplace", create_seeded_loader(lambda rng: rng.laplace(size=(8000, 2))), 0.05, gamma=8.0),
]
"""Few columns and a narrow kernel, so that f is flat over most rows."""

FRESH = [
    Case("exponential", create_seeded_loader(lambda rng: rng.exponential(size=(25_000, 6))), 0.05),
    Case(
        "Cauchy",
        create_seeded_loader(lambda rng: rng.standard_cauchy((30_000, 2))),
        0.2,
        gamma_factor=4,
    ),
    Case("Laplace", create_seeded_loader(lambda rng: rng.laplace(size=(20_000, 30))), 0.01),
    Case(
        "random walks",
        create_seeded_loader(lambda rng: rng.normal(size=(20_000, 12)).cumsum(axis=1)),
        0.7,
    ),
    Case("rare ones", create_seeded_loader(lambda rng: rng.random((15_000, 300)) < 0.03), 0.1),
    Case("ALOI", create_adbench_loader("1_ALOI", 30_000), 0.02, gamma_factor=4),
    Case("campaign", create_adbench_loader("5_campaign", 20_000), 0.3, gamma_factor=0.25),
    Case("cover", create_adbench_loader("10_cover", 40_000), 0.15, gamma_factor=5),
]
"""Never profiled, though inputs of the same families were. If one is, move it to another group."""

SMALL = [
    Case("valley", lambda _: generate_valley(1000), 0.05, gamma=1.0),
    Case("valley", lambda _: generate_valley(1000), 0.5, gamma=1.0),
    Case("shuttle", create_adbench_loader("32_shuttle", 1000), 0.05),
    Case("cover", create_adbench_loader("10_cover", 1000), 0.1),
    Case("satellite", create_adbench_loader("30_satellite", 1000), 0.5),
    Case("mnist", create_adbench_loader("24_mnist", 1000), 0.1),
]

GROUPS = {"suite": SUITE, "fresh": FRESH, "flat": FLAT, "small": SMALL, "wider": WIDER}
