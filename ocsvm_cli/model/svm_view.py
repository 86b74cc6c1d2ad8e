"""The view of one set of SVMs, for rows that may have missing or infinite values."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ocsvm_cli.arrays import Floats, Ints
from ocsvm_cli.model.fitted_svm import FittedSvm, score_regimes
from ocsvm_cli.model.missing_values import MissingValueProbes, QuantileMapper
from ocsvm_cli.model.view import View
from ocsvm_cli.preprocessing.imputation import MedianImputer
from ocsvm_cli.preprocessing.row_hash import RowHashes

INFINITY_SCORE = 1e30
"""The score of a row with an infinite value. It is finite so that metrics and plots can use it."""


@dataclass(frozen=True, eq=False)
class SvmView(View[Floats]):
    """A row gets its lowest score over `svms`, which has one SVM for each regime."""

    svms: tuple[FittedSvm, ...]
    imputer: MedianImputer
    probes: MissingValueProbes | None

    def compute_scores(self, rows: Floats, row_hashes: RowHashes | None = None, /) -> Floats:
        """Given `row_hashes`, a support vector's score leaves out its own term."""
        return self.score_rows(self.svms, rows, row_hashes)[0]

    def score_rows(
        self,
        svms: Sequence[FittedSvm],
        rows: Floats,
        row_hashes: RowHashes | None = None,
        *,
        boundary_rule: bool = False,
    ) -> tuple[Floats, Floats, Ints]:
        """Return each row's score, margin and regime under `svms`: the view's own, or a fold's."""
        rhos, finite = [svm.certificate.rho for svm in svms], np.isfinite(rows)
        if finite.all():
            scores, f, regimes = score_regimes(svms, rows, row_hashes)
            if np.isfinite(scores).all():
                return scores, f - np.array(rhos)[regimes], regimes
        else:
            filled = np.where(finite, rows, self.imputer.medians)
            scores, f, regimes = score_regimes(svms, filled, row_hashes, ~finite)
        # A value so large that the kernel overflows counts as infinite.
        rho, infinite = np.array(rhos)[regimes], np.isinf(rows).any(axis=1) | ~np.isfinite(scores)
        if (incomplete := ~finite.all(axis=1) & ~infinite).any():
            mapper = self._boundary_mapper if boundary_rule else self._calibrated_mapper
            mapped = mapper.map_scores(scores[incomplete], ~finite[incomplete])
            scores[incomplete] = mapped
            radial = svms[0].kernel.radial
            f[incomplete] = (
                rho[incomplete] * np.exp(-mapped) if radial else rho[incomplete] - mapped
            )
        scores[infinite] = INFINITY_SCORE
        return scores, np.where(infinite, -np.abs(rho), f - rho), regimes

    @cached_property
    def _calibrated_mapper(self) -> QuantileMapper:
        return self._create_mapper(keep_tied_terms=False)

    @cached_property
    def _boundary_mapper(self) -> QuantileMapper:
        return self._create_mapper(keep_tied_terms=True)

    def _create_mapper(self, *, keep_tied_terms: bool) -> QuantileMapper:
        assert self.probes is not None
        return QuantileMapper(self.probes, self.svms, self.imputer, keep_tied_terms=keep_tied_terms)
