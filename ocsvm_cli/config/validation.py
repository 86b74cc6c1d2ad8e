"""Validating against the schema, with messages that give the location, the cause and the remedy."""

from collections.abc import Iterable, Mapping
from typing import Any, get_args
lazy from difflib import get_close_matches

from pydantic import ValidationError

from ocsvm_cli.config.section import Key, Locations, Section
from ocsvm_cli.errors import InputError

type JsonSchema = dict[str, Any]

BOUNDS = {
    "exclusiveMinimum": "above",
    "minimum": "at least",
    "exclusiveMaximum": "below",
    "maximum": "at most",
}
NOUNS = {
    "number": "a number",
    "integer": "a whole number",
    "string": "text",
    "boolean": "true or false",
    "array": "a list",
    "object": "a section of keys",
}


def validate_config[Settings: Section](
    cls: type[Settings], values: Any, locations: Locations
) -> Settings:
    """Return `values` as a `cls`, or raise an `InputError` with the location of the cause."""
    try:
        return cls.model_validate(values)
    except ValidationError as failure:
        errors = failure.errors(include_url=False)

    def rank_error(error: Mapping[str, Any]) -> tuple[bool, int, bool]:
        """Of a union's branches, the one that matched the most levels is the intended one."""
        depth = len(_extract_key(values, error["loc"]))
        return error["type"] == "extra_forbidden", depth, error["type"] != "literal_error"

    error = max(errors, key=rank_error)
    key = _extract_key(values, error["loc"])
    name = ".".join(key)
    match error["type"]:
        case "extra_forbidden":
            cause = describe_unknown_key(cls, key)
        case "value_error":
            cause = f"{name + ': ' if name else ''}{error['ctx']['error']}."
        case "missing":
            cause = f"{name} needs {error['loc'][-1]}."
        case _:
            allowed = describe_allowed_values(_find_schemas(cls, key)) or "something else"
            cause = f"{name} must be {allowed}, not {repr(error['input'])[:60]}."
    raise InputError(f"{find_location(locations, key)}: {cause}")


def find_location(locations: Locations, key: Key) -> str:
    """Return where `key` was set, or else the innermost section that holds it."""
    return locations[max((each for each in locations if key[: len(each)] == each), key=len)]


def describe_unknown_key(cls: type[Section], key: Key) -> str:
    """Return the error message for `key`, with the keys of `cls` that it resembles."""
    sections = _find_schemas(cls, key[:-1])
    name = key[-1].lower()
    siblings = [sibling for section in sections for sibling in section.get("properties", ())]
    elsewhere = [other for other in list_dotted_keys(cls) if other.split(".")[-1] == name]
    similar = get_close_matches(name, siblings, n=1, cutoff=0.5)
    if suggestions := elsewhere or [".".join((*key[:-1], other)) for other in similar]:
        return f"unknown key {'.'.join(key)}. Did you mean {' or '.join(suggestions)}?"
    return f"unknown key {'.'.join(key)}. The keys here are {', '.join(siblings)}."


def list_dotted_keys(cls: type[Section]) -> list[str]:
    """Return every key whose name is fixed, as in `model.nu`."""
    keys = []
    for name, field in cls.model_fields.items():
        keys.append(name)
        for inner in (field.annotation, *get_args(field.annotation)):
            if isinstance(inner, type) and issubclass(inner, Section):
                keys += [f"{name}.{key}" for key in list_dotted_keys(inner)]
    return keys


def describe_allowed_values(schemas: Iterable[JsonSchema]) -> str:
    """Return the values that any of `schemas` admits, in words."""
    options: list[str] = []
    for schema in schemas:
        if "const" in schema or "enum" in schema:
            options += schema.get("enum") or [schema["const"]]
        elif schema.get("type") == "boolean":
            options += ["true", "false"]
        elif "enum" in schema.get("items", ()):
            options.append(f"a list of {describe_allowed_values([schema['items']])}")
        elif noun := NOUNS.get(schema.get("type", "")):
            limits = [
                f"{words} {schema[bound]:{',' if isinstance(schema[bound], int) else 'g'}}"
                for bound, words in BOUNDS.items()
                if bound in schema
            ]
            options.append(f"{noun} ({' and '.join(limits)})" if limits else noun)
    *others, last = dict.fromkeys(options) or [""]
    return f"{', '.join(others)} or {last}" if others else last


def resolve_branches(schema: object, root: JsonSchema) -> list[JsonSchema]:
    """Return the plain schemas behind the references and unions of `schema`, if it is one."""
    if not isinstance(schema, dict):
        return []
    if "$ref" in schema:
        return resolve_branches(root["$defs"][schema["$ref"].rpartition("/")[2]], root)
    if "anyOf" in schema:
        return [plain for option in schema["anyOf"] for plain in resolve_branches(option, root)]
    return [schema]


def _find_schemas(cls: type[Section], key: Key) -> list[JsonSchema]:
    root = cls.model_json_schema()
    schemas = [root]
    for name in key:
        children = [
            schema.get("properties", {}).get(name)
            or schema.get("additionalProperties")
            or schema.get("items")
            or schema.get("prefixItems", [None])[0]
            for schema in schemas
        ]
        schemas = [plain for child in children for plain in resolve_branches(child, root)]
    return schemas


def _extract_key(values: Any, location: Iterable[int | str]) -> Key:
    """Return an error's location without the labels that pydantic adds for unions."""
    key = []
    for step in location:
        in_list = isinstance(values, list | tuple) and isinstance(step, int) and step < len(values)
        if in_list or (isinstance(values, dict) and step in values):
            values = values[step]
            key.append(str(step))
    return tuple(key)
