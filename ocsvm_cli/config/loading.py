"""From a command's SOURCE and overrides to a config, and from a config back to YAML."""

from collections.abc import Callable, Mapping
from pathlib import Path, PurePath
from typing import Any

import yaml

from ocsvm_cli.config.overrides import apply_overrides, resolve_key, validate_document
from ocsvm_cli.config.schema import Config
from ocsvm_cli.config.yaml_loader import MAX_BYTES, ConfigDocument, parse_yaml
from ocsvm_cli.errors import InputError

STANDARD_INPUT = "-"
PATH_KEYS = ("path", "test_path", "events", "review")
SOURCE_KEYS = ("datasets", "source")
"""Keys that hold a path or the name of a bundled study."""


def list_bundled_studies() -> dict[str, Path]:
    """A wheel carries the checkout's `configs/` inside the package."""
    package = Path(__file__).resolve().parent.parent
    directory = (
        package / "studies" if (package / "studies").is_dir() else package.parent / "configs"
    )
    return {path.stem: path for path in sorted(directory.glob("*.yaml"))}


def find_source(source: str | None) -> Path:
    """The config or data file that SOURCE stands for."""
    if source is None:
        return (
            Path("config.yaml")
            if Path("config.yaml").is_file()
            else list_bundled_studies()["valley"]
        )
    path = Path(source).expanduser()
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
    """The config in a YAML file, or the defaults on a data file. Paths come out ready to open."""
    if is_config(source):
        document = _read_document(source)
    else:
        document = ConfigDocument(location, {"data": {"path": str(source)}})
    apply_overrides(document, overrides or {}, location)
    config = validate_document(Config, document)
    _check_sweeps(config, document, overrides or {})
    return config


def dump_config(
    config: Config, directory: Path, *, exclude_defaults: bool = False
) -> dict[str, Any]:
    """The config as plain values that say the same when they are read from `directory`."""
    values = config.model_dump(mode="json", exclude_none=True, exclude_defaults=exclude_defaults)
    if config.synthetic is not None:
        values["synthetic"] = config.synthetic.model_dump(mode="json", exclude_defaults=True)
    _rewrite_paths(
        values, lambda path: format_relative_path(Path(path).resolve(), directory.resolve())
    )
    return values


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


def _read_document(path: Path) -> ConfigDocument:
    with path.open("rb") as file:
        values, locations = parse_yaml(file.read(MAX_BYTES + 1), str(path))
    if not isinstance(values, dict):
        raise InputError(
            f"{path}, line 1: a config is a set of keys, such as `data:` and `model:`."
        )
    _rewrite_paths(values, lambda name: str(path.parent / Path(name).expanduser()))
    return ConfigDocument(str(path), values, locations)


def _rewrite_paths(values: dict[str, Any], rewrite_path: Callable[[str], str]) -> None:
    """Rewrite every input path in `values`, also in sweeps and in a benchmark's data sets."""

    def rewrite_value(value: Any, key: str) -> Any:
        if isinstance(value, dict) and key != "params":
            return {
                name: rewrite_value(inner, key if name == "values" else name.split(".")[-1])
                for name, inner in value.items()
            }
        if isinstance(value, list):
            return [rewrite_value(inner, key) for inner in value]
        if not isinstance(value, str) or "\0" in value or value == STANDARD_INPUT:
            return value
        is_path = key in PATH_KEYS or (key in SOURCE_KEYS and value not in list_bundled_studies())
        return rewrite_path(value) if is_path else value

    values |= rewrite_value(values, "")


def _check_sweeps(config: Config, document: ConfigDocument, overrides: Mapping[str, Any]) -> None:
    for name, sweep in config.sweep.items():
        try:
            keys = {key: resolve_key(key) for key in (*sweep.get_axes(name), *sweep.set)}
        except InputError as error:
            raise InputError(f"{document.locate_key(('sweep', name))}: {error}") from None
        for key in [key for key in sweep.set if keys[key] in overrides]:
            del sweep.set[key]  # the command line has the last word
