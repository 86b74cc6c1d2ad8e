"""A fitted model: the imputer, the One-Class SVMs and their calibration, as one object."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from ocsvm_cli.arrays import Bools, Floats
from ocsvm_cli.config.threshold import ThresholdConfig
from ocsvm_cli.model.attribution import attribute_scores
from ocsvm_cli.model.calibration import Calibration
from ocsvm_cli.model.confirmed import ConfirmedRows
from ocsvm_cli.model.fitted_svm import FittedSvm, score_regimes
from ocsvm_cli.model.global_view import GlobalView
from ocsvm_cli.model.rank_view import RankView
from ocsvm_cli.model.score_maps import ScoreMap
from ocsvm_cli.model.scores import MAX_REASON_FEATURES, Scores, apply_threshold
from ocsvm_cli.model.svm_view import INFINITY_SCORE, MissingValueProbes, SvmView
from ocsvm_cli.parallel.threads import limit_blas_threads
from ocsvm_cli.preprocessing.imputation import MedianImputer, find_complete_rows
from ocsvm_cli.preprocessing.row_hash import RowHashes, find_hashes, hash_rows
from ocsvm_cli.preprocessing.statistics import select_evenly_spaced
from ocsvm_cli.preprocessing.transform import Transform

__all__ = ["INFINITY_SCORE", "Calibration", "FittedModel"]

MIN_CONTRIBUTION_RATIO = 0.25
"""A feature with less than this fraction of the largest contribution is left out of a reason."""
MIN_REFERENCE_P_VALUE = 0.1
"""A reason compares a row only with support vectors whose own p-value is above this."""
MAX_REASON_CANDIDATES = 3000
"""Scoring them costs their number times that of the support vectors."""
MIN_REASON_NU = 0.5
"""Under this, the support vectors are mostly unusual rows, so other training rows are added."""


@dataclass(frozen=True, eq=False)
class FittedModel:
    """Scores feature rows (n, features), which may hold NaN, infinities and category codes."""

    imputer: MedianImputer
    svms: tuple[FittedSvm, ...]
    """The local view: one for each regime."""
    calibration: Calibration | None
    missing_value_probes: MissingValueProbes | None = None
    """None for a model of format 1, which scores only complete rows."""
    threshold: ThresholdConfig | None = None
    """A reason quotes only rows that this accepts. None for dated rows."""
    local_surprise: ScoreMap | None = None
    """Puts the local scores on the scale of the other views. None if there are no others."""
    rank_view: RankView | None = None
    global_view: GlobalView | None = None
    confirmed: ConfirmedRows | None = None

    @cached_property
    def local_view(self) -> SvmView:
        return SvmView(self.svms, self.imputer, self.missing_value_probes)

    @cached_property
    def _rank_scorer(self) -> SvmView:
        return replace(self.local_view, svms=(self.view_svms["rank"],))

    @property
    def view_svms(self) -> dict[str, FittedSvm]:
        """The SVM of each view, by name. That of the local view is the last regime's."""
        others = {"rank": self.rank_view, "global": self.global_view}
        return {"local": self.svms[-1]} | {n: view.svm for n, view in others.items() if view}

    def score(self, rows: Floats, rule: str) -> Scores:
        """Return the scores, margins and p-values; NaN for a row that cannot be scored.

        Under the `calibrated` rule a training row is scored as if it had been held out.
        """
        result, filled = Scores.create_unscored(len(rows)), self.imputer.fill_optional(rows)
        selection: Bools | slice = slice(None)
        if not np.isfinite(rows).all():
            selection = (
                find_complete_rows(filled)
                if self.missing_value_probes is None
                else self.imputer.find_rows_with_values(rows)
            )
            filled = filled[selection]
        if not len(filled):
            return result
        row_hashes = hash_rows(filled) if rule == "calibrated" else None
        with limit_blas_threads():
            scores, margins, regimes = self.local_view.score_rows(filled, row_hashes)
            scores = self._combine_views(scores, filled, row_hashes)
        result.margin[selection] = margins
        result.slack[selection] = np.array([svm.certificate.slack for svm in self.svms])[regimes]
        if (calibration := self.calibration) is not None:
            if row_hashes is not None:
                indices = find_hashes(row_hashes, calibration.row_hashes)
                scores[indices >= 0] = calibration.held_out_scores[indices[indices >= 0]]
            result.p_value[selection] = calibration.reference.compute_p_values(scores)
            result.min_p_value[selection] = calibration.reference.min_p_value
        result.score[selection] = scores
        return result

    def _combine_views(
        self, local_scores: Floats, rows: Floats, row_hashes: RowHashes | None
    ) -> Floats:
        """Return the scores of `rows` under all views, from their `local_scores`."""
        if self.local_surprise is None:
            return local_scores
        scores = self.local_surprise.map_scores(local_scores)
        if (rank := self.rank_view) is not None:
            scores = rank.mix_scores(scores, self._rank_scorer.score_rows(rows, row_hashes)[0])
        filled = self.imputer.fill(rows)
        if self.global_view is not None and row_hashes is not None:
            scores = self.global_view.adjust_scores(scores, filled, row_hashes)
        if self.confirmed is not None:
            scores = self.confirmed.adjust_scores(scores, filled)
        return np.where(local_scores == INFINITY_SCORE, INFINITY_SCORE, scores)

    def add_reasons(self, scores: Scores, rows: Floats, requested: Bools) -> None:
        """Fill `top_features` and `reference_values` for the `requested` rows that lack them."""
        indices = np.flatnonzero(requested & (scores.top_features[:, 0] < 0))
        if not len(indices):
            return
        rows = self.imputer.fill_optional(rows[indices])
        contributions, references = self.attribute_rows(rows)
        top_features = np.argsort(-contributions, axis=1, kind="stable")[:, :MAX_REASON_FEATURES]
        contributions = np.take_along_axis(contributions, top_features, axis=1)
        largest = contributions[:, :1]
        minor = contributions < np.minimum(MIN_CONTRIBUTION_RATIO * largest, largest)
        cells = indices, slice(top_features.shape[1])
        scores.reference_values[cells] = np.take_along_axis(references, top_features, axis=1)
        scores.top_features[cells] = np.where(minor, -1, top_features)

    def attribute_rows(self, rows: Floats) -> tuple[Floats, Floats]:
        """Return each feature's contribution to each row's score, and the nearest normal values.

        Both have the shape of `rows`. The contribution of a missing value is −inf, and that of an
        infinite value is inf.
        """
        rows = self.imputer.fill_optional(rows)
        filled, missing, row_hashes = self.imputer.fill(rows), ~np.isfinite(rows), hash_rows(rows)
        contributions, references = np.empty((2, *rows.shape))
        with limit_blas_threads():
            regimes = np.zeros(len(rows), np.intp)
            if len(self.svms) > 1:
                regimes = score_regimes(self.svms, filled, row_hashes, missing)[2]
            for regime in np.unique(regimes):
                svm, group = self._accepted_rows[regime], regimes == regime
                contributions[group], references[group] = attribute_scores(
                    svm,
                    filled[group],
                    row_hashes[group],
                    missing[group],
                    self._compute_rank_view_weight(),
                )
        contributions[missing] = np.where(np.isnan(rows[missing]), -np.inf, np.inf)
        return contributions, references

    def _compute_rank_view_weight(self) -> list[tuple[Transform, float]]:
        """Return its transform, and the slope of the score in its distance over the local one."""
        if (rank := self.rank_view) is None or self.local_surprise is None:
            return []
        local_slope = self.svms[0].kernel.gamma / self.local_surprise.tail_width
        slope = rank.svm.kernel.gamma / rank.surprise.tail_width
        return [(rank.svm.transform, rank.share * slope / ((1 - rank.share) * local_slope))]

    @cached_property
    def _accepted_rows(self) -> list[FittedSvm]:
        """Each regime's SVM with the rows that a reason may quote as its support vectors."""
        return [self._select_accepted(svm) if svm.kernel.radial else svm for svm in self.svms]

    def _select_accepted(self, svm: FittedSvm) -> FittedSvm:
        svm = svm.select_support(select_evenly_spaced(len(svm.alpha), MAX_REASON_CANDIDATES))
        if self.threshold is None:
            # Without a fixed threshold, as in a time series, rank by leave-one-out score.
            # An outlier's α is its fraction of the training rows, divided by ν.
            order = np.argsort(svm.score_rows(svm.rows, svm.row_hashes)[0], kind="stable")
            fractions = svm.nu * (svm.alpha.sum() - svm.alpha[order].cumsum() + svm.alpha[order])
            accepted = np.sort(order[fractions > MIN_REFERENCE_P_VALUE])
            return svm.select_support(accepted) if 2 * len(accepted) > len(order) else svm
        if (complete := hash_rows(svm.rows) == svm.row_hashes).mean() > 0.1:
            svm = svm.select_support(np.flatnonzero(complete))  # no imputed value is quoted
        if self.missing_value_probes is not None and svm.nu < MIN_REASON_NU:
            rows = np.unique(np.vstack([svm.rows, self.missing_value_probes.rows]), axis=0)
            counts = np.ones(len(rows), np.intp)
            svm = replace(
                svm, rows=rows, alpha=counts.astype(float), duplicate_counts=counts
            ).rehash_rows()
        scores = self.score(svm.rows, self.threshold.rule)
        flags = apply_threshold(scores, self.threshold.model_copy(update={"fdr": None})).flag
        grades = np.where(flags, 0, 2 - (scores.p_value <= MIN_REFERENCE_P_VALUE))
        return svm.select_support(np.flatnonzero(grades == grades.max()))
