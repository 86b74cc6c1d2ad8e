"""The manual's page of config keys, made from the schema so that it cannot fall behind."""

import json
from collections.abc import Iterator

from ocsvm_cli.config.schema import Config
from ocsvm_cli.config.validation import Schema, describe_allowed_values, resolve_branches

HEAD = """\
# Config keys

This page lists every key. Set one in a [config](config.md), or on the command line as in
`ocsvm run data.csv threshold.rate=0.01`. `ocsvm schema --markdown` generates the page.
"""


def render_key_reference() -> str:
    root = Config.model_json_schema()
    return "\n".join([HEAD, *_render_sections(root, root, "")])


def _render_sections(section: Schema, root: Schema, prefix: str) -> Iterator[str]:
    lines, nested = [], []
    for name, field in section["properties"].items():
        options = resolve_branches(field, root)
        if inner := _find_inner_section(options, root):
            nested.append((inner[0], f"{prefix}{name}{inner[1]}."))
        if "description" in field:
            default = field.get("default")
            text = default if isinstance(default, str) else json.dumps(default)
            shown = "" if default in (None, []) else f"; default `{text}`"
            values = describe_allowed_values(options)
            lines.append(f"- `{prefix}{name}`: {values}{shown}. {field['description']}")
    title = f"`{prefix[:-1]}`" if prefix else "Top level"
    yield "\n".join([f"## {title}", "", section["description"], "", *lines, ""])
    for inner_section, inner_prefix in nested:
        yield from _render_sections(inner_section, root, inner_prefix)


def _find_inner_section(options: list[Schema], root: Schema) -> tuple[Schema, str] | None:
    """The section that a key holds, itself or for each entry, and how an entry is named."""
    for option in options:
        holders = (
            (option, ""),
            (option.get("items"), ".N"),
            (option.get("additionalProperties"), ".NAME"),
        )
        for holder, entry in holders:
            for inner in resolve_branches(holder, root) if isinstance(holder, dict) else ():
                if "properties" in inner and inner["title"] != "LogRange":
                    return inner, entry
    return None
