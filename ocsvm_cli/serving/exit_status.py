"""What `--fail-if-flagged` says about the latest rows."""

import polars as pl

from ocsvm_cli.errors import InputError
from ocsvm_cli.formatting import format_list
from ocsvm_cli.pipeline.activity import list_absent_entities
from ocsvm_cli.pipeline.alerts import get_alert_states
from ocsvm_cli.serving.batches import BatchScorer


def is_flagged_now(scorer: BatchScorer, latest: pl.DataFrame) -> bool:
    """Whether one of the `latest` rows is flagged, or a fault that has been learnt still lasts.

    Raises `InputError` if neither holds and a latest row is unscored or absent.
    """
    result, flags = (
        scorer.last_result,
        latest.get_column("flag", default=pl.Series([None], dtype=pl.Int8)),
    )
    is_dropped = result is not None and result.features.last_date_dropped
    states = get_alert_states(scorer.pipeline).values()
    if (flags.sum() and (not is_dropped or "entity" in latest)) or any(
        s.has_lasting_fault for s in states
    ):
        return True
    if "entity" in latest and scorer.pipeline.is_time_series:
        scored = set(latest.drop_nulls("flag")["entity"])
        unscored = latest.filter(pl.col("flag").is_null())["entity"].drop_nulls()
        if names := sorted({*list_absent_entities(scorer.pipeline, scored), *unscored}):
            raise InputError(
                f"There is no scored row at the latest time for {format_list(names, 20)}, so they "
                "are neither flagged nor clear."
            )
    if is_dropped or (result and result.skipped_entities) or not len(flags) or flags.has_nulls():
        raise InputError(
            "The latest row could not be scored, so it is neither flagged nor clear. It lacks its "
            "values, the earlier rows that its features need, its match in a joined file, or a "
            "model for its entity."
        )
    return False
