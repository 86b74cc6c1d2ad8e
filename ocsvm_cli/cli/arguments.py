"""The arguments that several commands share."""

from pathlib import Path
from typing import Annotated, Any

import typer

from ocsvm_cli.cli.terminal import print_message
from ocsvm_cli.errors import InputError
lazy from ocsvm_cli.config.loading import find_source, is_config, list_bundled_studies, load_config
lazy from ocsvm_cli.config.overrides import apply_overrides, parse_overrides
lazy from ocsvm_cli.config.schema import Config
lazy from ocsvm_cli.config.validation import validate_config

DEFAULT_CONFIG = "config.yaml"
Source = Annotated[
    list[str] | None,
    typer.Argument(
        metavar="[SOURCE] [KEY=VALUE]...",
        help="A YAML config, a bundled study's name, or data files; then any overrides.",
        show_default=False,
    ),
]
BenchmarkSource = Annotated[
    list[str] | None,
    typer.Argument(
        metavar="CONFIG [KEY=VALUE]...",
        help="A YAML config with a `benchmark` section, the bundled `scenarios`, or "
        "labelled data files or directories; then any overrides.",
        show_default=False,
    ),
]
Json = Annotated[bool, typer.Option("--json", help="Print the result as JSON.")]
RunDirectory = Annotated[Path, typer.Argument(metavar="DIR", help="A run's directory.")]
ModelPath = Annotated[Path, typer.Argument(metavar="MODEL", help="A model file from `fit`.")]


def split_arguments(arguments: list[str] | None) -> tuple[list[str], dict[str, Any]]:
    """Return the files that come first, and the overrides after them."""
    rest, files = list(arguments or []), []
    while rest and ("=" not in rest[0] or Path(rest[0][:255]).is_file()):
        files.append(rest.pop(0))
    return files, parse_overrides(rest)


def load_source(arguments: list[str] | None) -> tuple[Path, Config]:
    """Return the first file of `arguments`, or the default source, and its config."""
    files, overrides = split_arguments(arguments)
    if not files and Path(DEFAULT_CONFIG).is_file():
        files = [DEFAULT_CONFIG]
        print_message(f"No source given: using {DEFAULT_CONFIG}.")
    elif not files and "data.path" in overrides:
        print_message("No config given: using the defaults on data.path.")
        return Path("data"), load_config(Path("data"), overrides)
    elif not files:
        print_message("No source given: using the bundled valley study.")
    source = find_source(files[0]) if files else list_bundled_studies()["valley"]
    if files[1:] and any(is_config(find_source(file)) for file in files):
        raise InputError(
            f"{files[1]!r} is not of the form KEY=VALUE. To give a config other data, write "
            "data.path=FILE."
        )
    data_paths = {"data.path": files} if files[1:] else {}
    return source, load_config(source, data_paths | overrides)


def load_benchmark_source(arguments: list[str] | None) -> tuple[Path, Config]:
    """Return the source and the config. Data files stand for a benchmark on them."""
    names, overrides = split_arguments(arguments)
    if not names and "benchmark.datasets" not in overrides:
        names = [DEFAULT_CONFIG if Path(DEFAULT_CONFIG).is_file() else "scenarios"]
        print_message(f"No config given: using {names[0]}.")
    if len(names) == 1 and (is_config(Path(names[0])) or names[0] in list_bundled_studies()):
        source = find_source(names[0])
        config = load_config(source, overrides)
        if config.benchmark is None:
            raise InputError(
                f"{names[0]} has no `benchmark` section. To use it as a data set, list it under "
                f"benchmark.datasets, or run `ocsvm benchmark benchmark.datasets={names[0]}`."
            )
        return source, config
    values = {"benchmark": {"datasets": names}}
    overridden = apply_overrides(values, {}, overrides, "the command line")
    return Path("benchmark"), validate_config(Config, *overridden)
