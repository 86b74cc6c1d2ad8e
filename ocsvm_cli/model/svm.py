"""Fitting the One-Class SVMs of a model."""

import warnings
from dataclasses import replace

import numpy as np
lazy from sklearn.exceptions import ConvergenceWarning
lazy from sklearn.mixture import GaussianMixture

from ocsvm_cli.arrays import Floats
from ocsvm_cli.config.model import FitConfig
from ocsvm_cli.errors import InputError
from ocsvm_cli.kernels import Kernel
from ocsvm_cli.model.fitted_svm import FittedSvm
from ocsvm_cli.model.folds import iter_folds, reuse_multipliers
from ocsvm_cli.model.hyperparameters import NEIGHBOR_COUNT, Hyperparameters
from ocsvm_cli.model.robust_weights import compute_robust_weights
from ocsvm_cli.preprocessing.transform import Transform, fit_preprocessing, fit_scaling
from ocsvm_cli.preprocessing.unique_rows import WeightedRows
from ocsvm_cli.preprocessing.whitening import add_partial_whitening
from ocsvm_cli.progress import Progress
from ocsvm_cli.solver import Problem, solve

MIN_REUSE_NU = 0.5
"""From this ν on, a fold reuses the multipliers of the whole fit."""
MIN_REGIME_ROWS = 10
MIN_REGIME_FRACTION = 0.02
"""A smaller cluster may be anomalies, which must not get a boundary."""
MIXTURE_SAMPLE_SIZE = 20_000


class SvmTrainer(Hyperparameters):
    """Fits every SVM of one model: those of its regimes, its views and its folds."""

    def __init__(self, config: FitConfig, progress: Progress) -> None:
        super().__init__(config)
        self._progress, self.converged = progress, True

    def fit_regimes(self, sample: WeightedRows) -> tuple[FittedSvm, ...]:
        """Return the local view's SVM for each regime, the largest last."""
        return tuple(
            self._fit_local_svm(regime, self._fit_transform(regime), self.config.model.given_gamma)
            for regime in _split_regimes(sample, self.config)
        )

    def fit_fold(
        self, svm: FittedSvm, sample: WeightedRows, subset: WeightedRows
    ) -> tuple[FittedSvm, ...]:
        """Return the SVMs for a fold's `subset` of `sample`, on which `svm` was fitted."""
        if not self.adaptive or self.config.model.regimes > 1:
            return self.fit_regimes(subset)
        # Scores grow with γ and the whitening strength, so a fold shares both with the whole fit.
        transform = self._fit_transform(subset, svm.transform.whitening_strength)
        if self.nu >= MIN_REUSE_NU:
            return (reuse_multipliers(svm, transform, sample, subset),)
        return (self._fit_local_svm(subset, transform, svm.kernel.gamma),)

    def fit_view_svm(
        self, sample: WeightedRows, transform: Transform, name: str, neighbors: float, nu: float
    ) -> FittedSvm:
        """Return an SVM whose kernel, of this `name`, reaches about `neighbors` rows."""
        points = transform.apply(sample.rows)
        kernel = Kernel(name, self.choose_gamma(points, sample.weights, name, neighbors))
        return self._solve_svm(sample, transform, points, kernel, nu)

    def _fit_transform(self, sample: WeightedRows, strength: float | None = None) -> Transform:
        transform = fit_preprocessing(sample, self.config.preprocess)
        if not self.whitens:
            return transform
        # With many columns, new rows look the further out the fewer rows the covariance has. So
        # the whole fit estimates it from as many as a fold does, and their scores are comparable.
        weights = sample.weights
        if strength is None:
            weights = next(iter_folds(sample, self.config.seed))[1]
        return add_partial_whitening(transform, sample, weights, strength)

    def _fit_local_svm(
        self, sample: WeightedRows, transform: Transform, gamma: float | None
    ) -> FittedSvm:
        model = self.config.model
        points = transform.apply(sample.rows)
        gamma = gamma or self.choose_gamma(points, sample.weights, model.kernel, NEIGHBOR_COUNT)
        kernel = Kernel(model.kernel, gamma, model.degree, model.coef0)
        if not self.robust:
            return self._solve_svm(sample, transform, points, kernel, self.nu)
        factors = compute_robust_weights(sample, points, kernel, self.config.preprocess.scale)
        sample = replace(sample, weights=sample.weights * factors)
        svm = self._solve_svm(sample, transform, points, kernel, self.nu)
        return replace(svm, robust_weights=factors)

    def _solve_svm(
        self, sample: WeightedRows, transform: Transform, points: Floats, kernel: Kernel, nu: float
    ) -> FittedSvm:
        """`points` are the rows of `sample` under `transform`."""
        rows, weights, counts = sample.rows, sample.weights, sample.duplicate_counts
        problem_kernel = kernel
        if kernel.name == "precomputed":  # the solver and the model get indices in place of rows
            problem_kernel = replace(kernel, gram=points[:, sample.source_indices])
            points = np.arange(len(points), dtype=float)[:, None]
            rows = sample.source_indices[:, None].astype(float)
        if counts.max() > 1:
            problem = Problem(points, weights, nu, problem_kernel, counts)
        else:
            problem = Problem(points, weights if np.ptp(weights) else None, nu, problem_kernel)
        solver = self.config.solver
        solution = solve(
            problem, solver.name, tol=solver.tol, max_iter=solver.max_iter, progress=self._progress
        )
        self.converged &= solution.certificate.converged
        support = np.flatnonzero(solution.alpha > 0)
        return FittedSvm(
            transform,
            kernel,
            nu,
            int(counts.sum()),
            solution.certificate,
            rows.take(support, axis=0),
            solution.alpha[support],
            counts[support],
            sample.row_hashes[support],
            sample.source_indices[support],
            solution.trace,
        )


def _split_regimes(sample: WeightedRows, config: FitConfig) -> list[WeightedRows]:
    count = config.model.regimes
    if count == 1:
        return [sample]
    if len(sample) < MIN_REGIME_ROWS * count:
        raise InputError(
            f"model.regimes={count} needs {MIN_REGIME_ROWS * count} distinct rows in each fit, "
            f"and one has {len(sample)}. Ask for fewer regimes."
        )
    scaling = fit_scaling(sample, "zscore")
    mixture = GaussianMixture(count, covariance_type="diag", n_init=3, random_state=config.seed)
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        mixture.fit(scaling.apply(sample.subsample_rows(MIXTURE_SAMPLE_SIZE).rows))
    likelihoods = mixture.predict_proba(scaling.apply(sample.rows))
    sizes = np.bincount(likelihoods.argmax(axis=1), minlength=count)
    kept = np.flatnonzero(sizes >= max(MIN_REGIME_FRACTION * len(sample), MIN_REGIME_ROWS))
    regimes = likelihoods[:, kept].argmax(axis=1)
    return [
        sample.select_rows(regimes == index) for index in np.argsort(sizes[kept], kind="stable")
    ]
