"""The rank view of a table: a narrow kernel that sees skewed, spiky and coded columns."""

from dataclasses import dataclass, replace

import numpy as np

from ocsvm_cli.arrays import Floats
from ocsvm_cli.config.model import SolverConfig
from ocsvm_cli.kernels import Kernel
from ocsvm_cli.model.fitted_svm import FittedSvm
from ocsvm_cli.model.hyperparameters import Hyperparameters, choose_gamma
from ocsvm_cli.model.score_maps import ScoreMap
from ocsvm_cli.model.svm import solve_svm
from ocsvm_cli.preprocessing.normal_scores import estimate_negentropies
from ocsvm_cli.preprocessing.transform import Transform
from ocsvm_cli.preprocessing.unique_rows import WeightedRows

# These were chosen on ADBench and on half of OddBench (docs/quality.md).
MAX_RANK_FEATURES = 256
"""Whitening costs the square of the columns for each row."""
RANK_SAMPLE_SIZE, RANK_NEIGHBOR_COUNT, RANK_WEIGHT_POWER = 2000, 1.7, 4
MAX_RANK_SHARE, FULL_SHARE_NEGENTROPY = 0.8, 1.9
MIN_NEGENTROPY = 0.15
"""Where every column is this close to Gaussian, ranks show nothing new, and get no view."""


@dataclass(frozen=True, eq=False)
class RankView:
    """A narrow kernel on normal scores. It has the fraction `share` of a row's score."""

    svm: FittedSvm
    surprise: ScoreMap
    share: float

    def mix_scores(self, local_surprises: Floats, rank_scores: Floats) -> Floats:
        surprises = self.surprise.map_scores(rank_scores)
        return (1 - self.share) * local_surprises + self.share * surprises


def choose_rank_share(sample: WeightedRows) -> float:
    """Return the rank view's fraction of the score, which grows as columns depart from Gaussian."""
    negentropies = estimate_negentropies(sample).clip(0)
    if sample.rows.shape[1] > MAX_RANK_FEATURES or negentropies.max(initial=0) <= MIN_NEGENTROPY:
        return 0.0
    return MAX_RANK_SHARE * min(float(np.mean(negentropies**2)) ** 0.5 / FULL_SHARE_NEGENTROPY, 1)


def fit_rank_svm(
    sample: WeightedRows,
    transform: Transform,
    robust_weights: Floats | float,
    hyperparameters: Hyperparameters,
    solver: SolverConfig,
) -> FittedSvm:
    """Its kernel is narrower than the local one, so it needs stronger `robust_weights`."""
    weights = sample.weights * robust_weights**RANK_WEIGHT_POWER
    sample = replace(sample, weights=weights).subsample_rows(RANK_SAMPLE_SIZE)
    points = transform.apply(sample.rows)
    gamma = choose_gamma(points, sample.weights, "rbf", hyperparameters, RANK_NEIGHBOR_COUNT)
    return solve_svm(sample, transform, points, Kernel("rbf", gamma), hyperparameters.nu, solver)
