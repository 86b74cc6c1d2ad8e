"""Generated data: named groups of rows, or a price series."""

from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from ocsvm_cli.config.section import Names, Positive, Section

MAX_ROWS = 20_000_000
Count = Annotated[int, Field(ge=0, le=MAX_ROWS)]

KEYS_OF_KIND = {
    "regime": {"mean", "std", "covariance", "clip"},
    "gaussian": {"mean", "std", "covariance"},
    "cluster": {"mean", "std", "covariance"},
    "valley": {"between", "std", "covariance"},
    "scattered": {"around", "distance"},
}


class Group(Section):
    """One named group of generated rows."""

    kind: Literal["regime", "gaussian", "valley", "scattered", "cluster"] = "gaussian"
    """A clipped or a plain Gaussian of normal rows, or one of three kinds of anomaly."""
    use: Literal["both", "train", "test"] = "both"
    """Whether the rows are trained on, scored, or both. Anomalies in `train` are contamination."""
    rows: Count | None = None
    """How many rows."""
    share: Annotated[float, Field(ge=0, lt=1)] | None = None
    """In place of `rows`: its fraction of the training rows (of the test rows, if `test`)."""
    mean: float | tuple[float, ...] = 0.0
    """The centre; one number stands for every dimension."""
    std: Positive | None = None
    """The standard deviation in every direction: by default 1, and 0.1 for anomalies."""
    covariance: tuple[tuple[float, ...], ...] | None = None
    """In place of `std`: the covariance matrix."""
    clip: Positive = 6.0
    """A `regime` keeps the rows whose squared Mahalanobis distance is under this."""
    between: Names = ()
    """The groups midway between which a `valley` lies."""
    around: Names = ()
    """The groups that `scattered` rows surround; by default, every normal group."""
    distance: tuple[Positive, Positive] = (4.0, 8.0)
    """The minimum and maximum Mahalanobis distance of `scattered` rows from their group."""

    @property
    def anomalous(self) -> bool:
        return self.kind not in ("regime", "gaussian")

    @model_validator(mode="after")
    def _check_keys(self) -> Self:
        for key in sorted(set().union(*KEYS_OF_KIND.values()) - KEYS_OF_KIND[self.kind]):
            if getattr(self, key) != Group.model_fields[key].default:
                raise ValueError(f"{key} does not apply to a group of kind {self.kind}; remove it")
        if (self.rows is None) == (self.share is None):
            raise ValueError("give either rows or share")
        if self.std is not None and self.covariance is not None:
            raise ValueError("give std or covariance, not both")
        if self.kind == "valley" and len(self.between) < 2:
            raise ValueError("a valley needs two groups or more, as in between: [calm, stress]")
        if self.distance[0] > self.distance[1]:
            raise ValueError("distance is [minimum, maximum]")
        return self


class Prices(Section):
    """A daily price that switches between calm and stress, with shocks as anomalies."""

    days: Annotated[int, Field(ge=30, le=1_000_000)] = 2500
    """How many trading days."""
    volatility: tuple[Positive, Positive] = (0.007, 0.018)
    """The standard deviation of a day's return, when calm and when stressed."""
    spell: tuple[Annotated[float, Field(ge=1)], Annotated[float, Field(ge=1)]] = (150, 40)
    """How many days a calm and a stressed regime last, on average."""
    shocks: Count = 15
    """How many days are shocks."""
    shock_free_days: Count = 0
    """How many of the first days have no shock. A walk forward leaves its first days unscored."""
    shock_size: Positive = 6.0
    """A shock's return, in standard deviations of its regime."""
    tickers: Annotated[int, Field(ge=5, le=5000)] | None = None
    """For a panel: this many tickers follow that price, with as many shocks again of their own."""


class SyntheticConfig(Section):
    """Data to generate when `data.path` is not given."""

    dimensions: Annotated[int, Field(ge=1, le=5000)] = 2
    """How many features each row has."""
    groups: dict[str, Group] = Field(default_factory=dict)
    """The groups by name, drawn in this order from one random generator."""
    prices: Prices | None = None
    """In place of `groups`: a price series."""

    @property
    def has_test_rows(self) -> bool:
        """Whether the scored rows differ from the training rows."""
        return {group.use for group in self.groups.values()} not in (set(), {"both"}, {"train"})

    @model_validator(mode="after")
    def _check_groups(self) -> Self:
        if bool(self.groups) == (self.prices is not None):
            raise ValueError("give either groups or prices")
        if self.prices and self.prices.days * (self.prices.tickers or 1) > MAX_ROWS:
            raise ValueError(f"prices.days × prices.tickers exceeds the limit of {MAX_ROWS:,} rows")
        normal = [name for name, group in self.groups.items() if not group.anomalous]
        for name, group in self.groups.items():
            if unknown := [other for other in group.between + group.around if other not in normal]:
                raise ValueError(f"{name} refers to {unknown[0]!r}; the normal groups are {normal}")
            if group.kind == "scattered" and not normal:
                raise ValueError(f"{name} needs a regime or gaussian group to surround")
            matrix = [] if group.covariance is None else [group.covariance, *group.covariance]
            for values in (group.mean, *matrix):
                if isinstance(values, tuple) and len(values) != self.dimensions:
                    raise ValueError(
                        f"the mean and covariance of {name} need {self.dimensions} values per "
                        f"axis (synthetic.dimensions), not {len(values)}"
                    )
        return self
