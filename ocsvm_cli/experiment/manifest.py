"""The record of a run's inputs and library versions."""

import platform
from collections.abc import Sequence
from functools import cache
from importlib.metadata import version
from pathlib import Path

from ocsvm_cli.config.loading import dump_trial_settings
from ocsvm_cli.config.schema import Config
from ocsvm_cli.files import hash_file, hash_json
from ocsvm_cli.storage.run_directory import Input, Manifest
from ocsvm_cli.version import __version__

LIBRARIES = ("numpy", "numba", "scipy", "polars", "scikit-learn", "matplotlib")


def create_manifest(
    config: Config, input_paths: Sequence[str], data_digest: str | None
) -> Manifest:
    """Return the manifest of a run. `data_digest` identifies rows that are in no file."""
    inputs = [Input(name=Path(path).name, sha256=hash_file(path)) for path in input_paths]
    trial_plan = config.model_dump(mode="json", include={"sweep", "repeats", "benchmark"})
    libraries = [*LIBRARIES]
    if config.benchmark is not None:
        for entry in trial_plan["benchmark"]["datasets"]:  # paths depend on the working directory
            entry["source"] = Path(entry["source"]).name
        class_paths = [each.class_path or "" for each in config.benchmark.detectors.values()]
        libraries += ["pyod"] if any(path.startswith("pyod.") for path in class_paths) else []
    settings = [dump_trial_settings(config), [entry.model_dump() for entry in inputs], trial_plan]
    versions = {"ocsvm": __version__, "python": platform.python_version()}
    versions |= {name: read_library_version(name) for name in libraries}
    return Manifest(
        identity=hash_json(settings, data_digest, __version__), inputs=inputs, versions=versions
    )


@cache
def read_library_version(distribution_name: str) -> str:
    """Return the installed version of a library without importing it."""
    return version(distribution_name)
