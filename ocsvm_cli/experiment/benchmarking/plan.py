"""From a benchmark's config to its trials: protocols × data sets × detectors × seeds."""

import itertools
import os
import re
from collections import Counter
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

from ocsvm_cli.baselines.external import ExternalDetector
from ocsvm_cli.config.benchmark import (
    BUILT_IN_DETECTORS,
    SVM_DETECTOR,
    BenchmarkConfig,
    DatasetConfig,
    DetectorConfig,
)
from ocsvm_cli.config.loading import is_config, list_bundled_studies, load_config
from ocsvm_cli.config.overrides import override_config, resolve_key
from ocsvm_cli.config.schema import Config
from ocsvm_cli.config.sweep import MAX_TRIALS
from ocsvm_cli.errors import InputError
from ocsvm_cli.experiment.trials.trial import Trial
from ocsvm_cli.storage.path_names import shorten_paths
from ocsvm_cli.storage.schema.benchmark import MEAN_ROW

SCORING_SECTIONS = ("preprocess", "threshold", "features", "walk_forward")
SVM_SECTIONS = (*SCORING_SECTIONS, "model", "solver")
DATA_SECTIONS = (*SVM_SECTIONS, "data", "synthetic")
FILE_SUFFIX = re.compile(r"\.\w+(\.(gz|bz2|xz|zst|zip))?$")
DATA_FILE_NAME = re.compile(
    r"[^.~].*\.(csv|tsv|parquet|feather|arrow|xlsx?|jsonl|np[yz]|mat|arff|libsvm)(\.\w{2,3})?", re.I
)


class DatasetSource(NamedTuple):
    """One file or study that an entry of `benchmark.datasets` matches."""

    path: Path
    entry: DatasetConfig
    location: str


def plan_benchmark(config: Config, settings: BenchmarkConfig) -> tuple[list[Trial], list[str]]:
    """Return the trials, and the paths of the configs that describe data sets. No data are read."""
    detectors = {name: _resolve_detector(name, each) for name, each in settings.detectors.items()}
    sources = _find_sources(settings)
    protocols: list[str | None] = [*settings.protocols] or [None]
    if (count := len(protocols) * len(sources) * len(detectors) * config.repeats) > MAX_TRIALS:
        raise InputError(f"The benchmark has {count:,} trials; the limit is {MAX_TRIALS:,}.")
    trials: list[Trial] = []
    for protocol, (dataset, source) in itertools.product(protocols, sources.items()):
        overrides = {} if protocol is None else settings.protocols[protocol]
        data_config = _configure_dataset(config, source, protocol, overrides)
        for name, detector in detectors.items():
            sections = SVM_SECTIONS if detector == SVM_DETECTOR else SCORING_SECTIONS
            location = f"benchmark.detectors.{name}.set"
            trial_config = _apply_set(data_config, settings.detectors[name].set, sections, location)
            coordinates = {"protocol": protocol, "dataset": dataset, "detector": name}
            trial = Trial(trial_config, coordinates, detector, is_benchmark=True)
            trials += trial.repeat_over_seeds(config.repeats)
    studies = list_bundled_studies().values()
    paths = [source.path for source in sources.values()]
    return trials, [str(path) for path in paths if is_config(path) and path not in studies]


def _resolve_detector(name: str, settings: DetectorConfig) -> str | ExternalDetector:
    if settings.class_path is None:
        return name if name in BUILT_IN_DETECTORS else SVM_DETECTOR
    detector = ExternalDetector(settings.class_path, settings.params)
    try:
        detector.import_class()
    except InputError as error:
        raise InputError(f"benchmark.detectors.{name}: {error}") from None
    return detector


def _configure_dataset(
    config: Config, source: DatasetSource, protocol: str | None, overrides: Mapping[str, Any]
) -> Config:
    """Return the config of one data set. A config as the source gives its rows and features."""
    values: dict[str, Any] = {"benchmark": None, "baselines": []}
    if is_config(source.path):
        described = load_config(source.path)
        if described.benchmark is not None:
            raise InputError(f"{source.location}: {source.path} is a benchmark, not a data set.")
        sections = {"data", "synthetic", "features", "walk_forward"}
        values |= {"data": None}
        values |= described.model_dump(mode="json", include=sections, exclude_defaults=True)
        if config.data.split is not None:
            values["data.split"] = config.data.split.model_dump()
    else:
        values["data.path"] = str(source.path)
    result = override_config(config, values, source.location)
    result = _apply_set(result, overrides, DATA_SECTIONS, f"benchmark.protocols.{protocol}")
    result = _apply_set(result, source.entry.set, DATA_SECTIONS, f"{source.location}.set")
    if result.has_test_rows:
        return override_config(result, {"data.split": None}, source.location)
    return result


def _apply_set(
    config: Config, overrides: Mapping[str, Any], sections: tuple[str, ...], location: str
) -> Config:
    try:
        resolved = {resolve_key(key): value for key, value in overrides.items()}
    except InputError as error:
        raise InputError(f"{location}: {error}") from None
    for key in resolved:
        if key.partition(".")[0] not in sections:
            raise InputError(
                f"{location} cannot set {key}. It accepts the keys under {', '.join(sections)}."
            )
    return override_config(config, resolved, location) if resolved else config


def _find_sources(settings: BenchmarkConfig) -> dict[str, DatasetSource]:
    """Return the data sets by name: the given one, the file's stem, or its unique path suffix."""
    sources = []
    for index, entry in enumerate(settings.datasets):
        location = f"benchmark.datasets.{index}"
        sources += [DatasetSource(path, entry, location) for path in _match_paths(entry, location)]
    short_paths = shorten_paths(str(source.path) for source in sources)
    stems = [FILE_SUFFIX.sub("", short_paths[str(source.path)]) for source in sources]
    stem_counts = Counter(stem for stem, s in zip(stems, sources, strict=True) if not s.entry.name)
    named: dict[str, DatasetSource] = {}
    for stem, source in zip(stems, sources, strict=True):
        is_unique = stem_counts[stem] == 1 and stem not in (MEAN_ROW, "")
        name = source.entry.name or (stem if is_unique else short_paths[str(source.path)])
        if name in named or name == MEAN_ROW:
            user = named[name].location if name in named else "the row of means"
            raise InputError(
                f"{source.location}: the name {name!r} is already used by {user}. List each data "
                "set once, or give it its own name, as in {source: FILE, name: NAME}."
            )
        named[name] = source
    return named


def _match_paths(entry: DatasetConfig, location: str) -> list[Path]:
    if study := list_bundled_studies().get(entry.source):
        return [study]
    path = Path(os.path.expanduser(entry.source))  # noqa: PTH111 (Path's raises for ~old.csv)
    if path.is_file():
        return [path]
    if path.is_dir():
        matches = [each for each in path.rglob("*") if DATA_FILE_NAME.fullmatch(each.name)]
        problem = f"the directory {path} has no data files. Give a pattern such as {path / '*.dat'}"
    else:
        # The part that exists is literal, so that brackets in a directory's name are no pattern.
        root = next(parent for parent in (*path.parents, Path()) if parent.is_dir())
        matches = [*filter(Path.is_file, root.glob(str(path.relative_to(root))))]
        matches = [each for each in matches if not each.name.startswith((".", "~$"))]
        studies = ", ".join(list_bundled_studies())
        problem = f"no file matches {path}, and no bundled study has that name ({studies})"
    if not matches:
        raise InputError(f"{location}: {problem}.")
    return sorted(matches, key=_split_numbers)


def _split_numbers(path: Path) -> list[str | int]:
    """Return a sort key under which 2_name comes before 10_name."""
    parts = re.split(r"(\d+)", path.as_posix())
    return [int(part) if index % 2 else part for index, part in enumerate(parts)]
