"""The settings of one fit. The command line and the Python class share them."""

from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from ocsvm_cli.config.section import Auto, Fraction, Off, Positive, Section
from ocsvm_cli.config.threshold import ThresholdConfig


class PreprocessConfig(Section):
    """What is done to the features before the kernel sees them, learnt from training rows alone."""

    scale: Literal["zscore", "robust", "none"] = "zscore"
    """Divide by the standard deviation, by the interquartile range, or by nothing."""
    pca: Annotated[
        Annotated[int, Field(ge=1)] | Annotated[float, Field(gt=0, le=1)] | Literal["off"] | None,
        Off,
    ] = None
    """Keep this many principal components (1), or this fraction of the variance (0.9, 1.0)."""
    stretch: bool = True
    """With `auto` γ and z-scores, magnify the directions in which training rows barely vary."""


class ModelConfig(Section):
    """The One-Class SVM."""

    nu: Auto | Annotated[float, Field(gt=0, le=1)] = "auto"
    """At most this fraction of training rows lies outside the boundary; not the alarm rate."""
    gamma: Auto | Positive = "auto"
    """The kernel's γ, on the scaled features: larger is narrower."""
    bandwidth: Annotated[float, Field(ge=1e-150, le=1e150)] | None = None
    """A bandwidth h in place of `gamma`: γ = 1/(2h²)."""
    trim: Auto | Annotated[float, Field(ge=0, le=0.5)] = "auto"
    """The fraction of training rows to leave out; `auto` downweights, 0 says they are clean."""
    kernel: Literal["rbf", "laplacian", "linear", "poly", "sigmoid", "precomputed"] = "rbf"
    """The kernel; `precomputed` is for the Python class."""
    degree: Annotated[int, Field(ge=1, le=50)] = 3
    """The degree of the `poly` kernel."""
    coef0: float = 0.0
    """The constant term of the `poly` and `sigmoid` kernels."""
    regimes: Annotated[int, Field(ge=1, le=50)] = 1
    """Local models: find this many regimes, and give each its own boundary and bandwidth."""
    views: Literal["auto", "local"] = "auto"
    """With `auto` γ, a table also gets the rank and the global view; `local` is one SVM alone."""

    @model_validator(mode="after")
    def _check_gamma_or_bandwidth(self) -> Self:
        if self.bandwidth is not None and self.gamma != "auto":
            raise ValueError("gamma and bandwidth say the same thing; keep one of them")
        return self

    @property
    def given_gamma(self) -> float | None:
        if self.bandwidth is not None:
            return 1 / (2 * self.bandwidth**2)
        return None if self.gamma == "auto" else self.gamma


class SolverConfig(Section):
    """How the quadratic programme is solved."""

    name: Literal["exact", "projected_gradient", "line_search"] = "exact"
    """The exact solver, or one of the two tutorials' solvers."""
    tol: Fraction = 1e-6
    """A fit has converged when its duality gap is at most this fraction of its objective."""
    max_iter: Annotated[int, Field(ge=1, le=10**9)] | None = None
    """The most steps to take; by default 900 (`projected_gradient`), 400 (`line_search`)."""


class FitConfig(Section):
    """All that decides a fit, given its rows."""

    seed: Annotated[int, Field(ge=0, lt=2**32)] = 0
    """Seeds generated data, folds, samples and random baselines."""
    preprocess: PreprocessConfig = Field(default_factory=PreprocessConfig)
    model: ModelConfig = Field(default_factory=ModelConfig)
    solver: SolverConfig = Field(default_factory=SolverConfig)
    threshold: ThresholdConfig = Field(default_factory=ThresholdConfig)
