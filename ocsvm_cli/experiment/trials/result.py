"""The result of one trial, and the store from which an interrupted run resumes."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from pydantic import BaseModel, ConfigDict, Field

from ocsvm_cli.files import PARTIAL_SUFFIX
from ocsvm_cli.metrics import Metrics


class StoredModel(BaseModel):
    """An immutable record that is stored as JSON."""

    model_config = ConfigDict(frozen=True, defer_build=True, ser_json_inf_nan="constants")


class FitStatistics(StoredModel):
    """The hyperparameters and the certificate of a trial's last fit, in a sweep table's order."""

    objective: float
    rho: float
    nu: float
    gamma: float
    n_rows: int
    n_support: int
    n_bound: int
    n_outside: int
    kkt_violation: float
    duality_gap: float
    converged: bool


class TrialResult(StoredModel):
    """The outcome of one detector on one data set with one seed."""

    status: Literal["ok", "failed"]
    error: str | None = None
    fit: FitStatistics | None = None
    """None for any detector but the One-Class SVM."""
    n_train: int | None = None
    n_test: int | None = None
    n_flagged: int | None = None
    metrics: Metrics = Field(default_factory=dict)
    """Over all scored rows; empty without labels."""
    validation_metrics: Metrics = Field(default_factory=dict)
    """Over the half of the rows that selects a sweep's best setting."""
    test_metrics: Metrics = Field(default_factory=dict)
    """Over the other half."""
    fit_seconds: float | None = None
    score_seconds: float | None = None


def create_failed_result(reason: str) -> TrialResult:
    """Return the result of a trial that failed for `reason`."""
    return TrialResult(status="failed", error=reason)


@dataclass
class TrialStore:
    """One JSON file per trial, written to the first of `directories` and read from any."""

    directories: Sequence[Path] = ()
    reused_count: int = 0

    def read_result(self, key: str) -> TrialResult | None:
        """Return the stored result of the trial `key`, unless it is missing, damaged or failed."""
        for directory in self.directories:
            with suppress(OSError, ValueError):
                result = TrialResult.model_validate_json((directory / f"{key}.json").read_bytes())
                if result.status == "ok" and result.n_flagged is not None:
                    if directory != self.directories[0]:
                        self.write_result(key, result)
                    self.reused_count += 1
                    return result
        return None

    def write_result(self, key: str, result: TrialResult) -> None:
        """Store `result` under `key`. Without `directories`, nothing is stored."""
        if self.directories:
            # No fsync: a file that a power failure truncates only costs its trial again.
            self.directories[0].mkdir(exist_ok=True)
            draft = self.directories[0] / f"{key}{PARTIAL_SUFFIX}"
            draft.write_text(result.model_dump_json(), encoding="utf-8")
            draft.replace(self.directories[0] / f"{key}.json")
