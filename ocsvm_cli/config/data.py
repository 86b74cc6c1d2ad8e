"""Which files to read, how to split them, and the roles of their columns."""

from typing import Annotated, Literal, Self

from pydantic import Field

from ocsvm_cli.config.section import Fraction, Names, Section

RowLimit = Annotated[int, Field(ge=1)]


class SplitConfig(Section):
    """A split of one labelled file, drawn by `seed`. A time series is split in time."""

    train: Fraction = 0.7
    """The fraction of each class to train on; the other rows are scored."""
    train_on: Literal["all", "normal"] = "all"
    """Train on that fraction of all rows, or of the normal rows alone."""
    max_train_rows: RowLimit | None = None
    """Train on a random sample of at most this many rows. A time series is not sampled."""
    max_test_normal_rows: RowLimit | None = None
    """Score a random sample of at most this many normal rows. A time series is not sampled."""
    max_test_anomalies: RowLimit | None = None
    """Score a random sample of at most this many anomalies. A time series is not sampled."""


class DataConfig(Section):
    """The files to read, and the roles of their columns."""

    path: Names = ()
    """The file to train on, or several to join on date; `-` is standard input."""
    test_path: Names = ()
    """The file or files to evaluate on; without it, the training rows are scored."""
    names: Names = ()
    """A short name for each joined file, as in `spx.Close`; by default, the file's own name."""
    kind: Literal["auto", "table", "prices", "series"] = "auto"
    """Independent rows, market prices, or a series of sensor readings or metrics."""
    columns: Names = ()
    """The columns to use; by default, every numeric or categorical one that has no other role."""
    exclude: Names = ()
    """Columns to leave out altogether."""
    categorical: Names = ()
    """Columns to treat as categories, beside the text columns that are by default."""
    context: Names = ()
    """Columns of a series that say what to expect and are never anomalies, such as a holiday."""
    id: Names = ()
    """Columns to copy into `scores.csv`; by default, those recognised as identifiers."""
    entity: str | None = None
    """A column (ticker, machine, account); each of its values gets its own model."""
    label: str | None = None
    """The column that says which rows are anomalies; it is never a feature."""
    anomaly_label: str | None = None
    """The value of the label column that means anomaly."""
    confirmed: str | None = None
    """A column of reviewed rows to learn from: 1 is an anomaly, 0 is normal, blank is unknown."""
    review: str | None = None
    """The review.csv of an earlier run on these data, with its column `confirmed` filled in."""
    weight: str | None = None
    """The column of row weights."""
    date: str | None = None
    """The column of dates, where the file does not make it plain."""
    group: str | None = None
    """The column that names each row's kind, for metrics by kind."""
    tickers: Names = ()
    """Some of a file's tickers; or `market` (the default from five on), `each` or `all`."""
    start: str | None = None
    """The first date to report on; earlier rows still train."""
    end: str | None = None
    """The last date to report on."""
    events: str | None = None
    """A file of known events: a date, or a start and an end, and an optional name."""
    split: SplitConfig | None = None
    date_order: Literal["day_first", "month_first", "year_first"] | None = None
    """How to read a date such as 01/02/2024, where the file leaves it open."""
    clock: Literal["utc", "local"] | None = None
    """`utc`: times without an offset are UTC. `local`: offsets are ignored. For mixed files."""
    decimal: Literal["point", "comma"] | None = None
    """The decimal mark, where the file leaves it open, as in 1.234."""
    gaps: Names = ()
    """Further cell values that mean a missing value, beside the usual ones such as NA."""
    separator: Literal["comma", "tab", "semicolon", "pipe", "space"] | None = None
    """What separates the cells of a text file; by default it is recognised."""
    header: bool | None = None
    """Whether the first row names the columns; by default it is recognised."""
    encoding: str | None = None
    """The encoding of a text file, such as `cp1252`; by default it is recognised."""
    sheet: str | None = None
    """The sheet of a workbook, or the array of an .npz or .mat file; by default the first."""
    index_base: Annotated[int, Field(ge=0, le=1)] | None = None
    """The first index of a LIBSVM file, 0 or 1, where the file leaves it open."""

    @property
    def input_paths(self) -> tuple[str, ...]:
        """Every file that a run reads."""
        return (*self.path, *self.test_path, *filter(None, (self.events, self.review)))

    def merge_inferred_options(self, inferred_options: DataConfig) -> Self:
        """Return this config, with the keys that it leaves unset taken from an earlier read."""
        inferred = inferred_options.model_dump(exclude_defaults=True)
        options = inferred | self.model_dump(exclude_defaults=True)
        for key in ("categorical", "gaps", "exclude"):
            options[key] = tuple(dict.fromkeys([*getattr(self, key), *inferred.get(key, ())]))
        return self.model_validate(options)
