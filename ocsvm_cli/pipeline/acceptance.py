"""Taking the present state of a time series as its new normal."""

from dataclasses import replace

from ocsvm_cli.errors import InputError
from ocsvm_cli.formatting import format_list, quote_text
from ocsvm_cli.pipeline.alerts import get_present_time, list_open_alerts
from ocsvm_cli.pipeline.dated import accept_rows
from ocsvm_cli.pipeline.members import Pipeline, SeriesModel
from ocsvm_cli.timeseries.alerts.alert import EntityAlert


def accept_alerts(pipeline: Pipeline, entity: str | None) -> tuple[Pipeline, list[EntityAlert]]:
    """Return `pipeline` without the open alerts of `entity`, or of all, and those alerts."""
    if not pipeline.is_time_series:
        raise InputError("This is a model of a table. Only a time series has alerts to accept.")
    if entity is not None and entity not in pipeline.entities:
        known = format_list(pipeline.entities) or "none"
        raise InputError(f"The model has no entity {quote_text(entity)}. Its entities: {known}.")
    members, accepted, now = dict(pipeline.members), list[EntityAlert](), get_present_time(pipeline)
    for name, member in pipeline.members.items():
        assert isinstance(member, SeriesModel)
        assert member.alerts is not None
        if entity in (None, name) and (alerts := member.alerts.list_open_alerts(now)):
            state = member.alerts.accept_alerts(now)
            if any(alert.kind != "no_data" for alert in alerts):
                member = accept_rows(pipeline, member, member.alerts.anomalies.tracker.age)
            members[name] = replace(member, alerts=state)
            accepted += [(name, alert) for alert in state.alerts[-len(alerts) :]]
    if panel := pipeline.panel:
        for name, alert in list_open_alerts(pipeline):
            if name not in members and entity in (None, name):
                panel = replace(panel, accepted_times=panel.accepted_times | {str(name): now})
                alert = alert._replace(end=str(panel.prices.dates[-1]), end_time=now)
                accepted.append((name, alert._replace(status="accepted")))
    return replace(pipeline, members=members, panel=panel), accepted
