"""`KEY=VALUE` overrides: one syntax for the command line and for a sweep's trials."""

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from ocsvm_cli.config.data import DataConfig
from ocsvm_cli.config.schema import Config
from ocsvm_cli.config.section import Section
from ocsvm_cli.config.validation import (
    describe_unknown_key,
    iter_dotted_keys,
    validate_config,
)
from ocsvm_cli.config.yaml_loader import MAX_DEPTH, NULLS, ConfigDocument, parse_yaml
from ocsvm_cli.errors import InputError

LIST_KEYS = {"baselines", "benchmark.datasets", "benchmark.detectors"} | {
    f"data.{name}" for name, field in DataConfig.model_fields.items() if field.default == ()
}
# Keys that say the same thing two ways: setting one drops the other.
MUTUALLY_EXCLUSIVE_KEYS = {
    "gamma": "bandwidth",
    "rows": "share",
    "std": "covariance",
    "groups": "prices",
}
MUTUALLY_EXCLUSIVE_KEYS |= {second: first for first, second in MUTUALLY_EXCLUSIVE_KEYS.items()}


def parse_overrides(arguments: Iterable[str]) -> dict[str, Any]:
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
    """Lists, sections and quoted text are YAML; anything else is itself."""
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
    """`nu` is short for `model.nu`, the least nested key that ends in it."""
    keys = list(iter_dotted_keys(Config))
    if name in keys or name.startswith(("synthetic.groups.", "features.")):
        return name
    matches = [key for key in keys if key.endswith(f".{name}")]
    depths = [key.count(".") for key in matches]
    if matches and depths.count(min(depths)) == 1:
        return matches[depths.index(min(depths))]
    known = name if "." in name else f"model.{name}"
    raise InputError(f"Cannot vary {name}: {describe_unknown_key(Config, tuple(known.split('.')))}")


def apply_overrides(document: ConfigDocument, overrides: Mapping[str, Any], location: str) -> None:
    for dotted, value in overrides.items():
        key = tuple(dotted.split("."))
        section: Any = document.values
        for depth, name in enumerate(key, start=1):
            document.locations.setdefault(key[:depth], location)
            subscript = _resolve_subscript(
                section, name, f"{location}: {'.'.join(key[: depth - 1])}"
            )
            if depth < len(key):
                if isinstance(section, dict) and not isinstance(
                    section.get(subscript), dict | list
                ):
                    section[subscript] = {}
                section = section[subscript]
        exclusive_key = MUTUALLY_EXCLUSIVE_KEYS.get(name, "")
        if key[0] != "sweep" and ".".join((*key[:-1], exclusive_key)) not in overrides:
            document.locations = {
                k: v for k, v in document.locations.items() if k[: len(key)] != key
            }
            if isinstance(section, dict) and value is not None:
                section.pop(exclusive_key, None)
        section[subscript] = str(value) if isinstance(value, Path) else value
        document.locations[key] = location


def _resolve_subscript(section: Any, name: str, location: str) -> Any:
    if isinstance(section, dict):
        return name
    if isinstance(section, list) and name.isdecimal() and int(name[:9]) < len(section):
        return int(name)
    raise InputError(f"{location} has no entry {name}. Set it as a whole, as in KEY=[a,b].")


def override_config[Settings: Section](
    config: Settings, overrides: Mapping[str, Any], location: str
) -> Settings:
    document = ConfigDocument(location, config.model_dump(mode="json"))
    apply_overrides(document, overrides, location)
    return validate_document(type(config), document)


def validate_document[Settings: Section](
    kind: type[Settings], document: ConfigDocument
) -> Settings:
    return validate_config(kind, _drop_nulls(document.values), document.locate_key)


def _drop_nulls(value: Any) -> Any:
    """An empty or null key means its default."""
    if isinstance(value, dict):
        return {
            key: inner if key in ("set", "detectors", "protocols") else _drop_nulls(inner)
            for key, inner in value.items()
            if inner is not None
        }
    return [_drop_nulls(inner) for inner in value] if isinstance(value, list) else value
