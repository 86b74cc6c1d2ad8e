"""A fitted model: the imputer, the One-Class SVMs and their calibration, as one object."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from ocsvm_cli.arrays import Bools, Floats
from ocsvm_cli.config.threshold import ThresholdConfig
from ocsvm_cli.model.attribution import Attributor
from ocsvm_cli.model.calibration import Calibration
from ocsvm_cli.model.confirmed import ConfirmedRows
from ocsvm_cli.model.fitted_svm import FittedSvm
from ocsvm_cli.model.global_view import GlobalView
from ocsvm_cli.model.rank_view import RankView
from ocsvm_cli.model.score_maps import ScoreMap
from ocsvm_cli.model.scores import MAX_REASON_FEATURES, Scores
from ocsvm_cli.model.svm_view import INFINITY_SCORE, MissingValueProbes, SvmView
from ocsvm_cli.parallel.threads import limit_blas_threads
from ocsvm_cli.preprocessing.imputation import MedianImputer, find_complete_rows
from ocsvm_cli.preprocessing.row_hash import RowHashes, find_hashes, hash_rows

__all__ = ["INFINITY_SCORE", "FittedModel"]

MIN_CONTRIBUTION_RATIO = 0.25
"""A feature with less than this fraction of the largest contribution is left out of a reason."""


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
        filled = self.imputer.fill_missing(rows)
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
        contributions, references = self.attribute_rows(rows[indices])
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
        with limit_blas_threads():
            return self._attributor.attribute_rows(rows)

    @cached_property
    def _attributor(self) -> Attributor:
        return Attributor(self)
