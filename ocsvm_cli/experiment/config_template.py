"""A first config for a data file: what the defaults would do, written out to be edited."""

from pathlib import Path

from ocsvm_cli.config.loading import dump_config, format_yaml
from ocsvm_cli.config.schema import Config
from ocsvm_cli.formatting import escape_control_characters
from ocsvm_cli.pipeline import create_feature_plan
from ocsvm_cli.tables.panels import MARKET_OPTION, is_panel
from ocsvm_cli.tables.table import Table

MAX_LISTED_COLUMNS = 30
COMMENTED_KEYS = {
    "model": {
        "nu": "or a number above 0, up to 1",
        "gamma": "or a number; larger is narrower",
        "trim": "0 if these rows are known to be clean",
    },
    "threshold": {"rate": "the fraction of normal rows to flag"},
}
HEADER = "# For completion in an editor: ocsvm schema > ocsvm.schema.json\n"
HINTS = """\
# baselines: [mahalanobis, lof, knn, isolation_forest]
# sweep:
#   gamma: {start: 0.01, stop: 10, count: 7}
"""
DATED_HINT = "# walk_forward: {accept_after: 200}  # learn an anomaly of 200 rows as a shift\n"


def render_config_template(config: Config, table: Table, directory: Path) -> str:
    """Return the YAML of `config` for `table`, with paths relative to `directory`."""
    values = dump_config(config, directory, exclude_defaults=True)
    data, plan = values.setdefault("data", {}), create_feature_plan(table, config)
    if plan.kind != "table":
        data["kind"] = plan.kind
    if is_panel(table):
        data["tickers"] = list(MARKET_OPTION)
    elif plan.kind != "table" and not plan.is_multiscale:  # listed features are a single view
        values["features"] = [
            feature.model_dump(mode="json", exclude_defaults=True) for feature in plan.feature_specs
        ]
    elif len(table.columns) <= MAX_LISTED_COLUMNS:
        data.setdefault("columns", list(table.columns))
    note_lines = escape_control_characters("\n".join(table.notes)).splitlines()
    parts = [HEADER + "".join(f"# {line}\n" for line in note_lines)]
    for name, keys in COMMENTED_KEYS.items():
        section = getattr(config, name).model_dump(include=set(keys)) | values.pop(name, {})
        lines = (
            f"  {key}: {value}" + (f"  # {keys[key]}" if key in keys else "")
            for key, value in section.items()
        )
        parts.append(f"{name}:\n" + "\n".join(lines) + "\n")
    parts.insert(1, format_yaml(values))
    return "\n".join([*parts, HINTS + DATED_HINT * (plan.kind != "table")])
