"""Which entities of a time series still report."""

from collections.abc import Collection

from ocsvm_cli.features.timing import compute_max_break
from ocsvm_cli.pipeline.alerts import get_alert_states, get_last_times, get_latest_time
from ocsvm_cli.pipeline.members import Pipeline


def list_stopped_entities(pipeline: Pipeline) -> list[str]:
    """Return the entities that have been silent for so long that a `no_data` alert has opened."""
    now, states = get_latest_time(pipeline), get_alert_states(pipeline)
    names = [name for name, state in states.items() if name is not None and state.is_stopped(now)]
    if panel := pipeline.panel:
        deadline = now - 1e6 * compute_max_break(panel.prices.step)
        names += [str(name) for name, time in panel.last_times.items() if time < deadline]
    return names


def list_absent_entities(pipeline: Pipeline, scored_entities: Collection[str]) -> list[str]:
    """Return the entities that have not stopped, and lack a row for the latest time.

    Entities need not report at the same instant, so one of `scored_entities` may lag by less than
    the time between its rows.
    """
    now, stopped = get_latest_time(pipeline), set(list_stopped_entities(pipeline))
    steps = {name: state.step for name, state in get_alert_states(pipeline).items()}
    return [
        name
        for name, last_time in get_last_times(pipeline).items()
        if name is not None
        and name not in stopped
        and now - last_time >= (steps.get(name, 1) if name in scored_entities else 1)
    ]
