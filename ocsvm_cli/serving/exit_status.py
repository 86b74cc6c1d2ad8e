"""What `--fail-if-flagged` says about the latest rows."""

import polars as pl

from ocsvm_cli.errors import InputError
from ocsvm_cli.formatting import format_list
from ocsvm_cli.pipeline.alerts import list_absent_entities
from ocsvm_cli.serving.batches import BatchScorer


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
    is_dropped = result is None or result.features.last_date_dropped or result.skipped_entities
    if is_dropped or not latest["flag"].count():
        raise InputError(
            "The latest row could not be scored, so it is neither flagged nor clear. It lacks its "
            "values, the earlier rows that its features need, its match in a joined file, or a "
            "model for its entity."
        )
    return bool(latest["flag"].sum())
