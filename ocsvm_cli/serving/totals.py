"""What `score` says of all its rows: their counts, the top and the latest ones, and its status."""

import polars as pl

from ocsvm_cli.errors import InputError
from ocsvm_cli.formatting import format_list
from ocsvm_cli.serving.batches import BatchScorer
from ocsvm_cli.storage.scores_frame import select_top_rows
lazy from ocsvm_cli.pipeline.alerts import list_absent_entities

MAX_PENDING_FRAMES = 256
"""A stream's one-row frames are ranked together, since ranking costs more than scoring a row."""


class ScoreTotals:
    """Counts the rows of any number of batches, in constant memory."""

    def __init__(self) -> None:
        self.row_count = self.scored_count = self.flagged_count = 0
        self._frames: list[pl.DataFrame] = []

    @property
    def notable_rows(self) -> pl.DataFrame:
        """Rows that include the top ones, and each entity's last one."""
        return pl.concat(self._frames, how="diagonal")

    def add_batch(self, frame: pl.DataFrame) -> None:
        self.row_count += frame.height
        self.scored_count += frame["score"].count()
        self.flagged_count += int(frame["flag"].sum())
        self._frames.append(frame)
        if max(frame.height, len(self._frames)) > MAX_PENDING_FRAMES:
            rows = self.notable_rows
            is_top = pl.col("row").is_in(select_top_rows(rows)["row"].implode())
            is_last = pl.col("row") == pl.last("row")
            if "entity" in rows:
                is_last = pl.col("entity").is_last_distinct()
            # A selection that is not copied would keep its whole batch's buffers alive.
            values = rows.filter(is_top | is_last).rows()
            self._frames = [pl.DataFrame(values, schema=rows.schema, orient="row")]


def is_flagged_now(scorer: BatchScorer, latest: pl.DataFrame) -> bool:
    """Whether one of the `latest` rows is flagged, or a fault that has been learnt still lasts.

    Raises `InputError` if neither holds and a latest row is unscored or absent.
    """
    pipeline, result = scorer.pipeline, scorer.last_result
    if any(member.alerts.has_lasting_fault for member in pipeline.series.values()):
        return True
    if result is not None and pipeline.is_time_series and pipeline.entities:
        scored = latest.drop_nulls("flag")
        if scored["flag"].sum():
            return True
        unscored = set(latest["entity"]).intersection(pipeline.entities) - set(scored["entity"])
        if names := sorted({*list_absent_entities(pipeline, set(scored["entity"])), *unscored}):
            raise InputError(
                f"There is no scored row at the latest time for {format_list(names, 20)}, which "
                "is therefore neither flagged nor clear."
            )
        latest = scored
    is_dropped = result is None or result.source.last_date_dropped or result.skipped_entities
    if is_dropped or not latest["flag"].count():
        raise InputError(
            "The latest row could not be scored, so it is neither flagged nor clear. It lacks its "
            "values, the earlier rows that its features need, its match in a joined file, or a "
            "model for its entity."
        )
    return bool(latest["flag"].sum())
