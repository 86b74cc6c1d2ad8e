"""Model files, from format 2 to 3. A field that format 2 lacks has its default."""

from ocsvm_cli.config.alerts import AlertsConfig
from ocsvm_cli.config.section import wrap_string
from ocsvm_cli.model.model import FittedModel
from ocsvm_cli.pipeline.series import start_alert_tracker
from ocsvm_cli.storage.documents import Document, decode_document, encode_document, rename_keys
from ocsvm_cli.tables.table import Table
from ocsvm_cli.timeseries.alerts.state import AlertState
from ocsvm_cli.timeseries.history import History
from ocsvm_cli.timeseries.memory import Memory
from ocsvm_cli.timeseries.schedule import Schedule
from ocsvm_cli.timeseries.walk_forward import start_tracker

_MEMBER_KINDS = {"table": "table", "series": "series", "prices": "series"}
_ROLE_TYPES = {"date": "date", "weight": "number"}
_ROLE_KEYS = ("date", "label", "weight", "group", "entity", "id", "exclude")


def migrate_pipeline(pipeline: Document) -> Document:
    member_kinds = {"series" if member["history"] else "table" for member in pipeline["members"]}
    if member_kinds != {_MEMBER_KINDS.get(pipeline["kind"])}:
        raise ValueError(f"the members do not match the kind {pipeline['kind']!r}")
    members = [(member.pop("name"), _migrate_member(member)) for member in pipeline["members"]]
    return pipeline | {"input_schema": _derive_schema(pipeline), "members": members}


def _derive_schema(pipeline: Document) -> Document:
    """Format 2 has no units: it dropped a column's unit, as a schema without one does."""
    data = pipeline["data"]
    columns = {}
    for key in _ROLE_KEYS:
        role = "excluded" if key == "exclude" else key
        for name in wrap_string(data.get(key) or ()):
            columns[name] = {"name": name, "role": role, "type": _ROLE_TYPES.get(key, "text")}
    source_columns = [name for spec in pipeline["feature_specs"] for name in spec["column"]]
    expected = list(dict.fromkeys(source_columns))
    categories = tuple(f".{name}" for name in data.get("categorical", ()))
    for name in expected:
        is_category = f".{name}".endswith(categories)
        columns[name] = {"name": name, "type": "category" if is_category else "number"}
    return {"columns": list(columns.values()), "expected_columns": expected}


def _migrate_member(member: Document) -> Document:
    model = _migrate_model(member.pop("model"))
    history = member.pop("history")
    if history is None:
        return member | {"model": model}
    history |= {"walk": _migrate_walk(history["walk"], model)}
    alerts = _derive_alert_state(decode_document(History, history))
    return member | {"history": history, "alerts": encode_document(alerts)}


def _derive_alert_state(history: History[FittedModel]) -> AlertState:
    """Format 2 has no alerts, so the logged scores and the lookback stand for the training rows."""
    lookback, memory = history.lookback, history.walk.memory
    table = Table("", lookback.columns, lookback.dates)
    tracker = start_alert_tracker(history, memory.log.scores.score, AlertsConfig())
    state = AlertState.from_table(table, lookback.dates, lookback, tracker, memory.row_count)
    return state.track_silence(table, lookback.dates, is_training=True)


def _migrate_model(model: Document) -> Document:
    svms = [rename_keys(svm, support_rows="rows") for svm in model.pop("boundaries")]
    calibration = model["calibration"]
    if calibration is not None:
        calibration = rename_keys(calibration, distribution="reference")
    return model | {"svms": svms, "calibration": calibration}


def _migrate_walk(walk: Document, model: Document) -> Document:
    """A stored series is a single joint view, without a shift."""
    no_rows = {key: values[:0] for key, values in walk["memory"]["training"].items()}
    memory = walk["memory"] | {"rescored": no_rows}
    schedule = decode_document(Schedule, walk["schedule"])
    return walk | {
        "memory": memory,
        "scorer": walk["scorer"] | {"model": model, "reference": model["calibration"]["reference"]},
        "next_refit": schedule.find_next_refit(walk["refit_count"]),
        "anomalies": encode_document(start_tracker(decode_document(Memory, memory))),
    }
