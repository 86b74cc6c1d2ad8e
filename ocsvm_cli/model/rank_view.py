"""The rank view of a table: a narrow kernel that sees skewed, spiky and coded columns."""

from dataclasses import dataclass, replace

import numpy as np

from ocsvm_cli.arrays import Floats
from ocsvm_cli.model.fitted_svm import FittedSvm
from ocsvm_cli.model.folds import iter_folds, reuse_multipliers
from ocsvm_cli.model.score_maps import ScoreMap, fit_surprise_map
from ocsvm_cli.model.svm_view import SvmView
from ocsvm_cli.preprocessing.normal_scores import estimate_negentropies, fit_rank_transform
from ocsvm_cli.preprocessing.unique_rows import WeightedRows
lazy from ocsvm_cli.model.samples import Samples
lazy from ocsvm_cli.model.svm import SvmTrainer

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


def fit_rank_view(
    samples: Samples, trainer: SvmTrainer, local_view: SvmView, share: float
) -> tuple[RankView, Floats]:
    """Return the view, and its held-out scores of `samples.reference`."""
    sample, local = samples.fitted, local_view.svms[0]
    # The whole fit learns its transform from as many rows as a fold, so their scores compare.
    subset = sample.reweight_rows(next(iter_folds(sample, trainer.config.seed))[1])
    transform = fit_rank_transform(replace(subset, shared_encodings=local.transform.categories))
    # The kernel is narrower than the local one, so it needs stronger robust weights.
    weights = sample.weights * local.robust_weights**RANK_WEIGHT_POWER
    weighted = replace(sample, weights=weights).subsample_rows(RANK_SAMPLE_SIZE)
    svm = trainer.fit_view_svm(weighted, transform, "rbf", RANK_NEIGHBOR_COUNT, trainer.nu)
    scores = samples.score_held_out(
        replace(local_view, svms=(svm,)),
        lambda subset: (reuse_multipliers(svm, fit_rank_transform(subset), sample, subset),),
    )
    return RankView(svm, fit_surprise_map(scores, samples.reference.weights), share), scores
