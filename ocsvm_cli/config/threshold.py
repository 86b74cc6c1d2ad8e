"""Which rows are flagged, and how dated rows are scored."""

from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from ocsvm_cli.config.section import Auto, Fraction, Off, Section

DEFAULT_ACCEPT_AFTER = 1000


class ThresholdConfig(Section):
    """Which rows are flagged."""

    rule: Literal["calibrated", "boundary"] = "calibrated"
    """Flag by p-value, or every row outside the boundary."""
    rate: Fraction = 0.05
    """The fraction of normal rows to flag under the `calibrated` rule."""
    fdr: Annotated[Fraction | Literal["off"] | None, Off] = None
    """In place of `rate`, hold the fraction of false alarms among a batch's flags to this."""
    adaptive: bool = False
    """For a time series: an alarm budget, whose level falls after each alarm and then recovers."""

    @model_validator(mode="after")
    def _check_fdr_rule(self) -> Self:
        if self.fdr is not None and self.rule == "boundary":
            raise ValueError("fdr works on p-values, so it needs rule: calibrated")
        return self


class WalkForwardConfig(Section):
    """Scoring each row of a series by a model of earlier rows."""

    enabled: Auto | bool = "auto"
    """`auto` walks forward from 500 rows on, or when `window` or `refit_every` is set."""
    window: Annotated[int, Field(ge=10)] | None = None
    """Fit on this many latest rows. By default: a sample of all past rows, from the 251st on."""
    refit_every: Annotated[int, Field(ge=1)] | None = None
    """How many rows are scored between fits: by default up to a fifth of the rows so far."""
    growing: bool = False
    """Keep every past row, so that `window` only says when scoring starts."""
    accept_after: Annotated[int, Field(ge=1)] | None = None
    """An anomaly that has lasted this many rows is a shift, and is learnt. By default 1,000."""
