"""`KEY=VALUE` overrides: one syntax for the command line and for a sweep's trials."""

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from ocsvm_cli.config.data import DataConfig
from ocsvm_cli.config.section import MAX_DEPTH, NULLS, Key, Locations, Section
from ocsvm_cli.config.validation import describe_unknown_key, list_dotted_keys, validate_config
from ocsvm_cli.errors import InputError
lazy from ocsvm_cli.config.schema import Config
lazy from ocsvm_cli.config.yaml_loader import parse_yaml

LIST_KEYS = {"baselines", "benchmark.datasets", "benchmark.detectors"} | {
    f"data.{name}" for name, field in DataConfig.model_fields.items() if field.default == ()
}
ALTERNATIVES = {"gamma": "bandwidth", "rows": "share", "std": "covariance", "groups": "prices"}
"""Keys that state one setting in two ways. Overriding one removes the other."""
ALTERNATIVES |= {second: first for first, second in ALTERNATIVES.items()}


def parse_overrides(arguments: Iterable[str]) -> dict[str, Any]:
    """Return the values of `KEY=VALUE` arguments by dotted key."""
    overrides: dict[str, Any] = {}
    for argument in arguments:
        key, equals, text = argument.partition("=")
        if not (key and equals) or key.count(".") > MAX_DEPTH:
            raise InputError(
                f"{argument!r} is not of the form KEY=VALUE, such as model.nu=0.1. "
                "To join several files, write data.path=a.csv,b.csv."
            )
        if key in overrides:
            raise InputError(f"{key} is given twice on the command line. Keep one of them.")
        overrides[key] = parse_value(text, listed=key in LIST_KEYS or key.startswith("sweep."))
    return overrides


def parse_value(text: str, *, listed: bool = False) -> Any:
    """Parse lists, sections and quoted text as YAML. If `listed`, commas separate values."""
    if text.startswith(("[", "{", '"', "'")):
        source = f"the value {text[:60]}"
        if not listed:
            return parse_yaml(text, source)[0]
        items = parse_yaml(f"[{text}]", source)[0]  # `[a,b],[c]` is two values
        return items[0] if len(items) == 1 else items
    if listed and "," in text and not Path(text[:255]).exists():
        return [part.strip() for part in text.split(",")]
    return None if text in NULLS else text


def resolve_key(name: str) -> str:
    """Return the least nested key that ends in `name`: `model.nu` for `nu`."""
    keys = list_dotted_keys(Config)
    if name in keys or name.startswith(("synthetic.groups.", "features.")):
        return name
    matches = [key for key in keys if key.endswith(f".{name}")]
    depths = [key.count(".") for key in matches]
    if matches and depths.count(min(depths)) == 1:
        return matches[depths.index(min(depths))]
    known = name if "." in name else f"model.{name}"
    raise InputError(f"Cannot vary {name}: {describe_unknown_key(Config, tuple(known.split('.')))}")


def override_config[Settings: Section](
    config: Settings, overrides: Mapping[str, Any], location: str
) -> Settings:
    """Return a validated copy of `config` with `overrides`. Errors name `location`."""
    values = config.model_dump(mode="json")
    return validate_config(type(config), *apply_overrides(values, {}, overrides, location))


def apply_overrides(
    values: dict[str, Any], locations: Locations, overrides: Mapping[str, Any], location: str
) -> tuple[Any, Locations]:
    """Return `values` and their `locations` after `overrides`, which come from `location`."""
    locations = {(): location, **locations}
    for dotted_key, value in overrides.items():
        key = tuple(dotted_key.split("."))
        section, subscript = _find_entry(values, key, location)
        section[subscript] = str(value) if isinstance(value, Path) else value
        if key[-1] in ALTERNATIVES and key[0] != "sweep" and value is not None:
            alternative = ALTERNATIVES[key[-1]]
            if ".".join((*key[:-1], alternative)) not in overrides:
                section.pop(alternative, None)
        parents = {key[:length]: location for length in range(1, len(key))}
        others = {each: text for each, text in locations.items() if each[: len(key)] != key}
        locations = parents | others | {key: location}
    return _drop_nulls(values), locations


def _find_entry(section: Any, key: Key, location: str) -> tuple[Any, str | int]:
    """Return the dict or list that holds `key`, and its subscript. Missing sections are added."""
    for depth, name in enumerate(key):
        subscript: str | int = name
        if not isinstance(section, dict):
            is_index = isinstance(section, list) and name.isdecimal()
            if not is_index or int(name[:9]) >= len(section):
                raise InputError(
                    f"{location}: {'.'.join(key[:depth])} has no entry {name}. Set it as a whole, "
                    "as in KEY=[a,b]."
                )
            subscript = int(name)
        elif not isinstance(section.get(name), dict | list):
            section[name] = {}
        parent, section = section, section[subscript]
    return parent, subscript


def _drop_nulls(value: Any) -> Any:
    """An empty or null key means its default."""
    if isinstance(value, dict):
        return {
            key: inner if key in ("set", "detectors", "protocols") else _drop_nulls(inner)
            for key, inner in value.items()
            if inner is not None
        }
    return [_drop_nulls(inner) for inner in value] if isinstance(value, list) else value
