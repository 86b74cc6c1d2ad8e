"""Fitting the One-Class SVMs of a model: one for each regime."""

import warnings
from dataclasses import replace

import numpy as np
lazy from sklearn.exceptions import ConvergenceWarning
lazy from sklearn.mixture import GaussianMixture

from ocsvm_cli.arrays import Floats
from ocsvm_cli.config.model import FitConfig, SolverConfig
from ocsvm_cli.errors import InputError
from ocsvm_cli.kernels import Kernel
from ocsvm_cli.model.fitted_svm import FittedSvm
from ocsvm_cli.model.folds import compute_first_fold_weights
from ocsvm_cli.model.hyperparameters import Hyperparameters, choose_gamma
from ocsvm_cli.model.robust_weights import compute_robust_weights
from ocsvm_cli.preprocessing.transform import Transform, fit_preprocessing, fit_scaling
from ocsvm_cli.preprocessing.unique_rows import WeightedRows
from ocsvm_cli.preprocessing.whitening import add_partial_whitening
from ocsvm_cli.progress import Progress, skip_progress
from ocsvm_cli.solver import Problem, solve

MIN_REGIME_ROWS = 10
MIN_REGIME_FRACTION = 0.02
"""A smaller cluster may be anomalies, which must not get a boundary."""
MIXTURE_SAMPLE_SIZE = 20_000


def fit_svms(
    sample: WeightedRows, config: FitConfig, hyperparameters: Hyperparameters, progress: Progress
) -> tuple[FittedSvm, ...]:
    """Return a solved SVM for each regime, the largest last."""
    regimes = _split_regimes(sample, config)
    return tuple(_fit_svm(regime, config, hyperparameters, progress) for regime in regimes)


def _fit_svm(
    sample: WeightedRows, config: FitConfig, hyperparameters: Hyperparameters, progress: Progress
) -> FittedSvm:
    model, transform = config.model, fit_preprocessing(sample, config.preprocess)
    if hyperparameters.partial_whitening:
        # With many columns, new rows look the further out the fewer rows the covariance has. So
        # the whole fit estimates it from as many as a fold does, and their scores are comparable.
        strength = hyperparameters.whitening_strength
        weights = sample.weights
        if strength is None:
            weights = compute_first_fold_weights(sample, config.seed)
        transform = add_partial_whitening(transform, sample, weights, strength)
    points, weights = transform.apply(sample.rows), sample.weights
    gamma = hyperparameters.gamma or choose_gamma(points, weights, model.kernel, hyperparameters)
    kernel = Kernel(model.kernel, gamma, model.degree, model.coef0)
    factors: Floats | float = 1.0
    if hyperparameters.robust:
        factors = compute_robust_weights(sample, points, kernel, config.preprocess.scale)
        sample = replace(sample, weights=weights * factors)
    svm = solve_svm(sample, transform, points, kernel, hyperparameters.nu, config.solver, progress)
    return replace(svm, robust_weights=factors)


def solve_svm(
    sample: WeightedRows,
    transform: Transform,
    points: Floats,
    kernel: Kernel,
    nu: float,
    solver: SolverConfig,
    progress: Progress = skip_progress,
) -> FittedSvm:
    """Solve the One-Class SVM of `points`, which are the rows of `sample` under `transform`."""
    problem = _create_problem(points, sample, nu, kernel)
    solution = solve(
        problem, solver.name, tol=solver.tol, max_iter=solver.max_iter, progress=progress
    )
    support = np.flatnonzero(solution.alpha > 0)
    source_indices = sample.source_indices[support]
    precomputed = kernel.name == "precomputed"
    return FittedSvm(
        transform,
        kernel,
        nu,
        int(sample.duplicate_counts.sum()),
        solution.certificate,
        source_indices[:, None].astype(float) if precomputed else sample.rows.take(support, axis=0),
        solution.alpha[support],
        sample.duplicate_counts[support],
        sample.row_hashes[support],
        source_indices,
        solution.trace,
    )


def _create_problem(points: Floats, sample: WeightedRows, nu: float, kernel: Kernel) -> Problem:
    weights = sample.weights
    if kernel.name == "precomputed":
        kernel = replace(kernel, gram=points[:, sample.source_indices])
        points = np.arange(len(points), dtype=float)[:, None]
    if sample.duplicate_counts.max() > 1:
        return Problem(points, weights, nu, kernel, sample.duplicate_counts)
    return Problem(points, None if weights.min() == weights.max() else weights, nu, kernel)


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
