"""The trials of sweeps and of repeats, and the values that a sweep tries."""

import itertools
import json
import math
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any, get_args

import numpy as np

from ocsvm_cli.config.benchmark import SVM_DETECTOR
from ocsvm_cli.config.model import PreprocessConfig, SolverConfig
from ocsvm_cli.config.overrides import override_config, parse_value, resolve_key
from ocsvm_cli.config.schema import Config
from ocsvm_cli.config.sweep import MAX_TRIALS, Sweep
from ocsvm_cli.config.threshold import ThresholdConfig
from ocsvm_cli.errors import InputError
from ocsvm_cli.experiment.dataset import Dataset
from ocsvm_cli.experiment.sweeps.inactive_keys import check_key_active
from ocsvm_cli.experiment.trials.trial import Trial
from ocsvm_cli.features.computation import compute_feature_rows
from ocsvm_cli.pipeline.planning import build_training_data, create_feature_plan
from ocsvm_cli.preprocessing.transform import fit_preprocessing
from ocsvm_cli.storage.path_names import format_path_values, is_path_key

DEFAULT_VALUES: dict[str, Sequence[Any]] = {
    "model.nu": (0.01, 0.02, 0.05, 0.1, 0.2, 0.5, 0.9),
    "model.trim": (0, 0.05, 0.1, 0.2),
    "model.kernel": ("rbf", "laplacian"),
    "model.regimes": (1, 2, 3, 4),
    "preprocess.scale": get_args(PreprocessConfig.model_fields["scale"].annotation),
    "preprocess.pca": (0.5, 0.8, 0.9, 0.99),
    "preprocess.stretch": ("true", "false"),
    "solver.name": get_args(SolverConfig.model_fields["name"].annotation),
    "threshold.rule": get_args(ThresholdConfig.model_fields["rule"].annotation),
    "threshold.rate": (0.01, 0.02, 0.05, 0.1),
    "walk_forward.window": (250, 500, 1000),
    "data.split.train": (0.1, 0.3, 0.5, 0.7, 0.9),
    "data.split.train_on": ("all", "normal"),
    "seed": (0, 1, 2, 3, 4),
}
GAMMA_FACTORS = (0.25, 0.5, 1, 2, 4, 8, 16)
"""The default values of γ, times the total variance of the scaled features."""


def select_sweep(
    config: Config, dataset: Dataset, params: Sequence[str], values: Sequence[str]
) -> Config:
    """Return `config` with only the sweep of the options `--param` and `--values`."""
    if len(values) > len(params) or len({resolve_key(param) for param in params}) < len(params):
        raise InputError("Give each --param once, and at most one --values for each, in order.")
    declared = {resolve_key(name): sweep for name, sweep in config.sweep.items() if sweep.values}
    for name, sweep in config.sweep.items():
        for axis, axis_values in sweep.get_axes(name).items():
            declared.setdefault(resolve_key(axis), Sweep(values=axis_values))
    grid: dict[str, Any] = {}
    fixed: dict[str, Any] = {}
    for param, text in itertools.zip_longest(params, values):
        declared_sweep = declared.get(key := resolve_key(param))
        fixed |= declared_sweep.set if declared_sweep else {}
        if text is not None:
            grid[param] = parse_value(text, listed=True) or ()
        elif declared_sweep:
            grid[param] = declared_sweep.values
        else:
            grid[param] = _list_default_values(key, config, dataset)
    entry = {"values": grid[params[0]]} if len(params) == 1 else {"grid": grid}
    sweeps = {"_".join(params): entry | {"set": fixed}}
    return override_config(config, {"sweep": sweeps}, "--values")


def plan_sweeps(config: Config) -> Iterator[Trial]:
    """Yield the trials of each sweep or, without one, of each detector's repeats.

    A key that has no effect is refused.
    """
    for name in config.sweep:
        for point in _expand_sweep(config, name):
            yield from point.repeat_over_seeds(config.repeats)
    if config.repeats > 1 and not config.sweep:
        for name in dict.fromkeys((SVM_DETECTOR, *config.baselines)):
            yield from Trial(config, {"detector": name}, name).repeat_over_seeds(config.repeats)


def _expand_sweep(config: Config, name: str) -> list[Trial]:
    """Return a trial for each combination of values. One that is invalid carries its error."""
    axes = config.sweep[name].get_axes(name)
    if (count := math.prod(map(len, axes.values())) * config.repeats) > MAX_TRIALS:
        raise InputError(f"The sweep {name} has {count:,} trials; the limit is {MAX_TRIALS:,}.")
    fixed = {resolve_key(key): value for key, value in config.sweep[name].set.items()}
    base = override_config(config, {"sweep": None, "baselines": [], **fixed}, f"sweep.{name}.set")
    keys = [resolve_key(axis) for axis in axes]
    points = []
    cells = itertools.product(*(_convert_to_cells(*axis) for axis in axes.items()))
    for values, row in zip(itertools.product(*axes.values()), cells, strict=True):
        overrides = dict(zip(keys, values, strict=True))
        coordinates = dict(zip(axes, row, strict=True), sweep=name)
        try:
            points.append(Trial(override_config(base, overrides, f"sweep.{name}"), coordinates))
        except InputError as error:
            points.append(Trial(base, coordinates, error=str(error)))
    valid_configs = [point.config for point in points if not point.error]
    for key in keys:
        check_key_active(key, valid_configs or [base])
    if not valid_configs:
        raise InputError(points[0].error)
    return points


def _convert_to_cells(axis: str, values: Sequence[object]) -> Sequence[str | float]:
    """Return numbers if all values are numbers, else text. A path is cut to its file's name."""
    if is_path_key(axis):
        return format_path_values(values)
    texts = [value if isinstance(value, str) else json.dumps(value) for value in values]
    for number_type in (int, float):
        with suppress(ValueError):
            return [number_type(text) for text in texts]
    return texts


def _list_default_values(key: str, config: Config, dataset: Dataset) -> list[str]:
    if key in DEFAULT_VALUES:
        return [str(value) for value in DEFAULT_VALUES[key]]
    if key not in ("model.gamma", "model.bandwidth"):
        check_key_active(key, [config])
        raise InputError(f"{key} has no default values to sweep. Give some with --values V,V,...")
    feature_specs = create_feature_plan(dataset.train, config).feature_specs
    rows = compute_feature_rows(dataset.train, feature_specs)
    sample, _ = build_training_data(dataset.train, feature_specs, rows).prepare_sample()
    variance = fit_preprocessing(sample, config.preprocess).apply(sample.rows).var(axis=0).sum()
    gammas = np.divide(GAMMA_FACTORS, variance or 1.0)
    values = gammas if key == "model.gamma" else (2 * gammas[::-1]) ** -0.5
    return [f"{value:.3g}" for value in values]
