"""From a command's SOURCE and overrides to a config, and from a config back to YAML."""

from collections.abc import Callable, Mapping
from os.path import expanduser
from pathlib import Path, PurePath
from typing import Any

import yaml

from ocsvm_cli.config.overrides import apply_overrides, resolve_key
from ocsvm_cli.config.schema import Config
from ocsvm_cli.config.section import Locations
from ocsvm_cli.config.validation import find_location, validate_config
from ocsvm_cli.config.yaml_loader import MAX_BYTES, parse_yaml
from ocsvm_cli.errors import InputError

STANDARD_INPUT = "-"
PATH_KEYS = ("path", "test_path", "events", "review")
SOURCE_KEYS = ("datasets", "source")
"""Keys that hold a path or the name of a bundled study."""


def list_bundled_studies() -> dict[str, Path]:
    """Return the studies' configs by name. A wheel has the checkout's `configs/` as `studies/`."""
    package = Path(__file__).resolve().parent.parent
    paths = sorted(package.glob("studies/*.yaml")) or sorted(package.parent.glob("configs/*.yaml"))
    return {path.stem: path for path in paths}


def find_source(source: str) -> Path:
    """Return the config or data file that SOURCE stands for."""
    path = Path(expanduser(source))  # noqa: PTH111 - the method raises for a name like ~old.csv
    if source == STANDARD_INPUT or (path.exists() and not path.is_dir()):
        return path
    if source in (studies := list_bundled_studies()):
        return studies[source]
    problem = "is a directory, not a file" if path.is_dir() else "does not exist"
    raise InputError(
        f"{source} {problem}. Give a YAML config, a data file or a study: {', '.join(studies)}."
    )


def is_config(path: Path) -> bool:
    return path.suffix.lower() in (".yaml", ".yml")


def load_config(
    source: Path, overrides: Mapping[str, Any] | None = None, location: str = "the command line"
) -> Config:
    """Return the config in a YAML file, or the defaults on a data file, with `overrides`.

    Its paths are relative to the working directory.
    """
    overrides = overrides or {}
    values, locations = _read_source(source)
    values, locations = apply_overrides(values, locations, overrides, location)
    config = validate_config(Config, values, locations)
    for name, sweep in config.sweep.items():
        try:
            keys = {key: resolve_key(key) for key in (*sweep.get_axes(name), *sweep.set)}
        except InputError as error:
            raise InputError(f"{find_location(locations, ('sweep', name))}: {error}") from None
        for key in [key for key in sweep.set if keys[key] in overrides]:
            del sweep.set[key]  # an override takes precedence
    return config


def dump_config(config: Config, directory: Path, *, exclude_defaults: bool = False) -> Any:
    """Return `config` as plain values, with paths relative to `directory`."""
    values = config.model_dump(mode="json", exclude_none=True, exclude_defaults=exclude_defaults)
    if config.synthetic is not None:
        values["synthetic"] = config.synthetic.model_dump(mode="json", exclude_defaults=True)
    base = directory.resolve()
    return _rewrite_paths(values, lambda path: format_relative_path(Path(path).resolve(), base))


def format_relative_path(path: PurePath, directory: PurePath) -> str:
    """Return `path` with forward slashes: relative to `directory`, or absolute on another drive."""
    is_same_drive = path.anchor.casefold() == directory.anchor.casefold()
    return (path.relative_to(directory, walk_up=True) if is_same_drive else path).as_posix()


def dump_trial_settings(config: Config) -> dict[str, Any]:
    """Return the settings that decide one trial's result, given the content of its data."""
    excluded: Any = dict.fromkeys(("sweep", "benchmark", "repeats", "title", "description"), True)
    return config.model_dump(mode="json", exclude=excluded | {"data": set(PATH_KEYS)})


def format_yaml(values: dict[str, Any]) -> str:
    return yaml.safe_dump(values, sort_keys=False, allow_unicode=True, default_flow_style=None)


def _read_source(path: Path) -> tuple[dict[str, Any], Locations]:
    if not is_config(path):
        return {"data": {"path": str(path)}}, {}
    with path.open("rb") as file:
        values, locations = parse_yaml(file.read(MAX_BYTES + 1), str(path))
    if not isinstance(values, dict):
        raise InputError(
            f"{path}, line 1: a config is a set of keys, such as `data:` and `model:`."
        )
    values = _rewrite_paths(values, lambda name: str(path.parent / expanduser(name)))  # noqa: PTH111
    return values, {(): str(path), **locations}


def _rewrite_paths(value: Any, rewrite_path: Callable[[str], str], key: str = "") -> Any:
    """Return `value` with each input path rewritten, also in sweeps and a benchmark's data sets."""
    if isinstance(value, dict) and key != "params":
        keys = {name: key if name == "values" else name.split(".")[-1] for name in value}
        return {name: _rewrite_paths(value[name], rewrite_path, keys[name]) for name in value}
    if isinstance(value, list):
        return [_rewrite_paths(item, rewrite_path, key) for item in value]
    if not isinstance(value, str) or "\0" in value or value == STANDARD_INPUT:
        return value
    is_path = key in PATH_KEYS or (key in SOURCE_KEYS and value not in list_bundled_studies())
    return rewrite_path(value) if is_path else value
