"""Format 2 to 3: the schema of the input, from the data keys and the features."""

from ocsvm_cli.storage.migrations.document import Document

_ROLE_TYPES = {"date": "date", "weight": "number"}
_ROLE_KEYS = ("date", "label", "weight", "group", "entity", "id", "exclude")


def migrate_format2_schema(pipeline: Document) -> Document:
    """Format 2 has no units: it dropped a column's unit, as a schema without one does."""
    data, columns = pipeline["data"], {}
    for key in _ROLE_KEYS:
        for name in [names] if isinstance(names := data.get(key) or (), str) else names:
            role = "excluded" if key == "exclude" else key
            columns[name] = {"name": name, "role": role, "type": _ROLE_TYPES.get(key, "text")}
    expected = list(dict.fromkeys(n for spec in pipeline["feature_specs"] for n in spec["column"]))
    categories = tuple(f".{name}" for name in data.get("categorical", ()))
    for name in expected:
        is_category = f".{name}".endswith(categories)
        columns[name] = {"name": name, "type": "category" if is_category else "number"}
    schema = {"columns": list(columns.values()), "expected_columns": expected}
    return pipeline | {"input_schema": schema}
