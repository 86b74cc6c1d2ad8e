"""The whole config of an experiment."""

from typing import Annotated, Self

from pydantic import BeforeValidator, Field, model_validator

from ocsvm_cli.config.alerts import AlertsConfig
from ocsvm_cli.config.benchmark import Baseline, BenchmarkConfig
from ocsvm_cli.config.data import DataConfig
from ocsvm_cli.config.features import Feature
from ocsvm_cli.config.model import FitConfig
from ocsvm_cli.config.section import Auto, wrap_string
from ocsvm_cli.config.sweep import Sweeps
from ocsvm_cli.config.synthetic import SyntheticConfig
from ocsvm_cli.config.threshold import WalkForwardConfig


class Config(FitConfig):
    """An experiment: its data, its model, and what to compare it with."""

    title: str | None = None
    """The heading of the report."""
    description: str | None = None
    """A paragraph under the report's heading."""
    data: DataConfig = Field(default_factory=DataConfig)
    synthetic: SyntheticConfig | None = None
    features: Auto | tuple[Feature, ...] = "auto"
    """What to derive from the columns; `auto` turns prices into returns and volatility."""
    walk_forward: WalkForwardConfig = Field(default_factory=WalkForwardConfig)
    alerts: AlertsConfig = Field(default_factory=AlertsConfig)
    baselines: Annotated[tuple[Baseline, ...], BeforeValidator(wrap_string)] = ("mahalanobis",)
    """The detectors to run beside the One-Class SVM, on the same rows and features."""
    sweep: Sweeps = Field(default_factory=dict)
    """Sweeps by the key they vary: `nu`, `gamma`, or any other, such as `threshold.rate`."""
    repeats: Annotated[int, Field(ge=1, le=1000)] = 1
    """How many seeds to run, counting up from `seed`. Each redraws splits and generated data."""
    benchmark: BenchmarkConfig | None = None

    @property
    def seeds(self) -> range:
        """The seed of each repeat."""
        return range(self.seed, self.seed + self.repeats)

    @property
    def has_test_rows(self) -> bool:
        """Whether the data come with test rows of their own, before any `data.split`."""
        if self.data.path or self.data.test_path or self.synthetic is None:
            return bool(self.data.test_path)
        return self.synthetic.has_test_rows

    @model_validator(mode="after")
    def _check_runnable(self) -> Self:
        has_data = bool(self.data.path) or self.synthetic is not None
        if self.benchmark is None and not has_data:
            raise ValueError("there is no data; set data.path to a file, or describe synthetic")
        if self.benchmark is not None and (has_data or self.data.test_path):
            raise ValueError(
                "a benchmark reads benchmark.datasets; remove data.path, data.test_path and "
                "synthetic"
            )
        if self.benchmark is not None and self.sweep:
            raise ValueError(
                "a benchmark takes no sweep; list each value as a detector, as in "
                "nu_half: {set: {model.nu: 0.5}}"
            )
        if self.model.kernel == "precomputed":
            raise ValueError("model.kernel: precomputed is for the Python class only")
        return self
