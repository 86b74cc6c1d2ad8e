"""Conventions that hold only in one vendor's layout."""

from collections.abc import Sequence

import numpy as np
import polars as pl

from ocsvm_cli import column_names
from ocsvm_cli.config.data import DataConfig
from ocsvm_cli.readers.raw_table import RawTable
from ocsvm_cli.tables.dates import is_date_column

_FACTORS = column_names.create_name_set("Mkt-RF SMB HML RMW CMA Mom ST_Rev LT_Rev")
_BAR_NAMES = ("Open", "High", "Low", "Close", "Volume")


def list_vendor_markers(raw: RawTable) -> tuple[str, ...]:
    """Return the missing-value codes of Fama-French or CRSP files, if `raw` is one."""
    names = set(map(column_names.normalize_name, raw.columns))
    if "permno" in names and not names.isdisjoint(("ret", "retx")):
        return ("B", "C", "-66", "-77", "-88", "-99")
    first = next(iter(raw.columns), "")
    is_unnamed = raw.has_header and column_names.is_generated(first)
    is_compact = is_unnamed and {*map(len, raw.sample_cells(first))} <= {6, 8}
    if not is_compact and not names & _FACTORS:
        return ()
    candidates = raw.columns if names & _FACTORS else [first]
    return ("-99.99", "-999") if any(is_date_column(raw, name) for name in candidates) else ()


def list_signed_prices(raw: RawTable) -> list[str]:
    """Return CRSP's price columns, in which a minus marks a bid/ask average and 0 no price."""
    names = {column_names.normalize_name(name): name for name in raw.columns}
    is_crsp = not names.keys().isdisjoint(("permno", "permco", "cusip", "shrout"))
    return [names[key] for key in ("prc", "bidlo", "askhi", "altprc") if is_crsp and key in names]


def infer_bar_names(raw: RawTable, config: DataConfig, expected: Sequence[str]) -> list[str] | None:
    """Return names for a file without a header whose rows are a time, then OHLC; else None."""
    names = list(raw.columns)
    requested = [*expected, *config.columns, *config.exclude]
    if raw.has_header or any(map(column_names.is_generated, requested)):
        return None
    for start in range(1, min(len(names) - 3, 4)):
        bars = raw.select_frame(names[start : start + 4]).cast(pl.Float64, strict=False).to_numpy()
        is_bounded = (bars[:, 1] == bars.max(axis=1)) & (bars[:, 2] == bars.min(axis=1))
        if np.mean(is_bounded) > 0.95 and (expected or len(raw) >= 10):
            dates = [name for name in names[:start] if is_date_column(raw, name)]
            if dates or (expected and start == 1):
                names[start : start + 5] = _BAR_NAMES[: len(names) - start]
                return ["Timestamp" if name == (dates or names)[0] else name for name in names]
    return None
