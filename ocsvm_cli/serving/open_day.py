"""Holding a panel's streamed rows until their day is complete: a score needs all tickers."""

import time

import numpy as np

from ocsvm_cli.pipeline import Pipeline
from ocsvm_cli.pipeline.alerts import list_stopped_entities
from ocsvm_cli.tables.panels import MARKET
from ocsvm_cli.tables.table import Table, concatenate_tables

TIMEOUT_SECONDS = 10.0
"""After this long without a row, the absent tickers are taken not to trade that day."""


class OpenDay:
    """The rows of the latest date, while a ticker is absent from it."""

    def __init__(self) -> None:
        self.tables: list[Table] = []
        self._arrival_time = 0.0

    def release_rows(self, tables: list[Table], pipeline: Pipeline, is_last: bool) -> list[Table]:
        """Add `tables`, and return the rows that can be scored, with one market row a date."""
        if tables:
            self._arrival_time = time.monotonic()
        is_last |= time.monotonic() - self._arrival_time > TIMEOUT_SECONDS
        if not tables and not (is_last and self.tables):
            return []
        table = concatenate_tables([*self.tables, *tables])
        assert table.dates is not None
        assert table.entities is not None
        market = np.flatnonzero(table.entities == MARKET)
        market = market[np.unique(table.dates[market], return_index=True)[1]]
        indices = np.r_[market, np.flatnonzero(table.entities != MARKET)]
        indices = indices[np.argsort(table.dates[indices], kind="stable")]
        is_held = table.dates[indices] == table.dates.max()
        present = {*table.entities[indices[is_held]].tolist(), *list_stopped_entities(pipeline)}
        is_held &= not (is_last or present.issuperset(pipeline.entities))
        self.tables = [table.select_rows(indices[is_held])] if is_held.any() else []
        return [] if is_held.all() else [table.select_rows(indices[~is_held])]
