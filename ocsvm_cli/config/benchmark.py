"""The data sets, detectors and protocols of a benchmark."""

import json
from contextlib import suppress
from typing import Annotated, Any, Literal, Self, get_args

from pydantic import BeforeValidator, ConfigDict, Field, model_validator

from ocsvm_cli.config.section import Fraction, Section, wrap_string

Baseline = Literal["mahalanobis", "robust_mahalanobis", "lof", "knn", "isolation_forest"]
Metric = Literal["auc", "average_precision", "precision_at_k", "precision", "recall", "vus_pr"]
SVM_DETECTOR = "ocsvm"
BUILT_IN_DETECTORS = (SVM_DETECTOR, *get_args(Baseline))
PYTHON_CONSTANTS = {"True": True, "False": False, "None": None}


def _parse_scalars(value: Any) -> Any:
    """Convert text to numbers and booleans, since no schema gives the types of `params`."""
    if isinstance(value, dict):
        return {key: _parse_scalars(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_parse_scalars(item) for item in value]
    if not isinstance(value, str):
        return value
    for parse in (json.loads, float):
        with suppress(ValueError, RecursionError):
            return parse(value)
    return PYTHON_CONSTANTS.get(value, value)


class DetectorConfig(Section):
    """One detector of a benchmark. `{}` selects the built-in detector of that name."""

    model_config = ConfigDict(serialize_by_alias=True)

    set: dict[str, Any] = Field(default_factory=dict)
    """Keys to override, as in `{model.trim: 0}`. Under a new name, this is a variant of ocsvm."""
    class_path: str | None = Field(default=None, alias="class")
    """The import path of a scikit-learn or PyOD detector, as in `pyod.models.ecod.ECOD`."""
    params: Annotated[dict[str, Any], BeforeValidator(_parse_scalars)] = Field(default_factory=dict)
    """The keyword arguments of `class`."""

    @model_validator(mode="after")
    def _check_params_have_class(self) -> Self:
        if self.params and self.class_path is None:
            raise ValueError("params needs class; to change a key of ocsvm, use set")
        return self


class DatasetConfig(Section):
    """One entry of a benchmark's data sets. Its `source` alone may stand for the entry."""

    source: str
    """A data file, a directory, a glob pattern, a config or a bundled study."""
    name: str | None = None
    """The name in the tables; by default, the file's name."""
    set: dict[str, Any] = Field(default_factory=dict)
    """Keys to override for this data set, as in `{data.label: outcome}`."""


def _expand_source(entry: Any) -> Any:
    return {"source": entry} if isinstance(entry, str) else entry


def _expand_detectors(entries: Any) -> Any:
    """Accept a name, a list of names, and a name with no value, each for `NAME: {}`."""
    names = wrap_string(entries)
    is_name_list = isinstance(names, list) and all(isinstance(name, str) for name in names)
    return _replace_nulls(dict.fromkeys(names) if is_name_list else entries)


def _replace_nulls(entries: Any) -> Any:
    if not isinstance(entries, dict):
        return entries
    return {name: {} if entry is None else entry for name, entry in entries.items()}


Datasets = Annotated[
    tuple[Annotated[DatasetConfig, BeforeValidator(_expand_source)], ...],
    BeforeValidator(wrap_string, json_schema_input_type=str | list[str | DatasetConfig]),
]
Detectors = Annotated[
    dict[str, DetectorConfig],
    BeforeValidator(
        _expand_detectors, json_schema_input_type=dict[str, DetectorConfig | None] | list[str]
    ),
]


class BenchmarkConfig(Section):
    """Data sets × detectors × seeds. The seeds come from `seed` and `repeats`."""

    datasets: Datasets
    """Data files, directories, glob patterns, configs or bundled studies. Each needs labels."""
    detectors: Detectors = Field(
        default_factory=lambda: dict.fromkeys(BUILT_IN_DETECTORS, DetectorConfig())
    )
    """The detectors by name; by default, `ocsvm` and every baseline."""
    protocols: Annotated[dict[str, dict[str, Any]], BeforeValidator(_replace_nulls)] = Field(
        default_factory=dict
    )
    """Named sets of overrides, such as of `data.split`. Each gets its own table and ranks."""
    metric: Metric = "auc"
    """The metric by which detectors are ranked. `vus_pr` is for time series."""
    significance: Fraction = 0.05
    """The significance level of the rank tests."""

    @model_validator(mode="after")
    def _check_entries(self) -> Self:
        if not (self.datasets and self.detectors):
            raise ValueError("datasets and detectors each need at least one entry")
        for name, detector in self.detectors.items():
            if name not in BUILT_IN_DETECTORS and not (detector.set or detector.class_path):
                raise ValueError(
                    f"the detector {name!r} needs set or class; the built-in detectors are "
                    f"{', '.join(BUILT_IN_DETECTORS)}"
                )
        return self
