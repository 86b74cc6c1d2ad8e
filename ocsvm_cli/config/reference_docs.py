"""The manual's page of config keys, made from the schema so that it cannot fall behind."""

import json
from collections.abc import Iterator

from ocsvm_cli.config.schema import Config
from ocsvm_cli.config.validation import JsonSchema, describe_allowed_values, resolve_branches

HEAD = """\
# Config keys

This page lists every key. Set one in a [config](config.md), or on the command line as in
`ocsvm run data.csv threshold.rate=0.01`. `ocsvm schema --markdown` generates the page.
"""


def render_key_reference() -> str:
    root = Config.model_json_schema()
    return "\n".join([HEAD, *_render_sections(root, root, "")])


def _render_sections(section: JsonSchema, root: JsonSchema, prefix: str) -> Iterator[str]:
    lines, nested = [], dict[str, JsonSchema]()
    for name, field in section["properties"].items():
        options = resolve_branches(field, root)
        nested |= _find_sections(options, root, f"{prefix}{name}")
        if "description" in field:
            default = field.get("default")
            text = default if isinstance(default, str) else json.dumps(default)
            suffix = "" if default in (None, []) else f"; default `{text}`"
            values = describe_allowed_values(options)
            lines.append(f"- `{prefix}{name}`: {values}{suffix}. {field['description']}")
    title = f"`{prefix[:-1]}`" if prefix else "Top level"
    yield "\n".join([f"## {title}", "", section["description"], "", *lines, ""])
    for key, inner_section in nested.items():
        yield from _render_sections(inner_section, root, f"{key}.")


def _find_sections(options: list[JsonSchema], root: JsonSchema, key: str) -> dict[str, JsonSchema]:
    """Return the section that `key` holds, itself or in each entry, by its name in the manual."""
    sections = {}
    for option in options:
        children = {
            key: option,
            f"{key}.N": option.get("items"),
            f"{key}.NAME": option.get("additionalProperties"),
        }
        for name, child in children.items():
            for inner in resolve_branches(child, root):
                if "properties" in inner and inner["title"] != "LogRange":
                    sections[name] = inner
    return sections
