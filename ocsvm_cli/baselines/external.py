"""Detectors of scikit-learn and PyOD, loaded by import path."""

import importlib
import inspect
import os
import sys
from collections.abc import Mapping
from contextlib import redirect_stdout
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
lazy from sklearn.base import DensityMixin, OutlierMixin
lazy from sklearn.neighbors import KernelDensity

from ocsvm_cli.arrays import Bools, Floats
from ocsvm_cli.baselines.builtin import PointScorer
from ocsvm_cli.errors import InputError
from ocsvm_cli.files import hash_file, hash_json
from ocsvm_cli.formatting import format_list, quote_text

TRUSTED_MODULES = (
    *("sklearn.covariance", "sklearn.ensemble", "sklearn.linear_model", "sklearn.mixture"),
    *("sklearn.neighbors", "sklearn.svm", "pyod.models", "ocsvm_cli.svm"),
)
"""Importing a module runs its code, so a config may name only these and their submodules."""
MODULES_VARIABLE = "OCSVM_DETECTOR_MODULES"
"""The environment variable in which the user, not the config, lists further modules."""


@dataclass(frozen=True)
class ExternalDetector:
    """A detector class and its keyword arguments. Calling it fits one, like a built-in baseline."""

    class_path: str
    params: Mapping[str, Any]

    @cached_property
    def code_digest(self) -> str:
        """A digest of the class's source file and its package's version, for resumed runs."""
        package = sys.modules[self.import_class().__module__.partition(".")[0]]
        source_digest = hash_file(inspect.getfile(self.import_class()))
        return hash_json(getattr(package, "__version__", None), source_digest)

    def __call__(self, rows: Floats, weights: Floats, seed: int) -> PointScorer:
        """Fit on `rows` (n, d), and return a scorer under which higher is more anomalous."""
        detector_class = self.import_class()
        accepted = inspect.signature(detector_class).parameters
        defaults = {"random_state": seed, "novelty": True}
        params = {name: value for name, value in defaults.items() if name in accepted}
        estimator = detector_class(**{**params, **self.params})
        is_pyod = _is_pyod_detector(detector_class)
        is_weighted = weights.min() != weights.max()
        accepts_weights = "sample_weight" in inspect.signature(estimator.fit).parameters
        options = {"sample_weight": weights / weights.mean()} if is_weighted else {}
        # Some PyOD detectors draw from the global generator, and some print progress.
        np.random.seed(seed)  # noqa: NPY002
        with redirect_stdout(sys.stderr):
            estimator.fit(rows.copy(), **(options if accepts_weights else {}))

        def score_rows(queries: Floats, is_training_row: Bools) -> Floats:
            # In the scores that `fit` stored, no training row is its own neighbor.
            if queries is rows and is_pyod:
                scores = estimator.decision_scores_
            elif queries is rows and hasattr(estimator, "negative_outlier_factor_"):
                scores = -estimator.negative_outlier_factor_
            else:
                with redirect_stdout(sys.stderr):
                    method = estimator.decision_function if is_pyod else estimator.score_samples
                    scores = method(queries) * (1 if is_pyod else -1)
            return np.asarray(scores, dtype=float).reshape(len(queries))

        return score_rows

    def import_class(self) -> type:
        """Return the class, after checking that it is a detector that accepts `params`."""
        module_name, _, class_name = self.class_path.rpartition(".")
        _check_module_trusted(module_name, self.class_path)
        try:
            with redirect_stdout(sys.stderr):
                candidate = getattr(importlib.import_module(module_name), class_name, None)
        except ImportError as error:
            remedy = " Install ocsvm with its extra `pyod`." if error.name == "pyod" else ""
            raise InputError(f"{self.class_path} cannot be imported: {error}.{remedy}") from None
        if candidate is None:
            raise InputError(f"The module {module_name} has no class {quote_text(class_name)}.")
        if not _is_detector(candidate):
            raise InputError(
                f"{self.class_path} is not a detector class. Expected a subclass of PyOD's "
                "BaseDetector, or a scikit-learn outlier detector or density estimator."
            )
        signature = inspect.signature(candidate)
        try:
            signature.bind(**self.params)
        except TypeError as error:
            raise InputError(
                f"{self.class_path}: {error}. Its parameters are "
                f"{format_list(list(signature.parameters), 30)}."
            ) from None
        return candidate  # type: ignore[no-any-return]


def _check_module_trusted(module_name: str, class_path: str) -> None:
    extra_modules = os.environ.get(MODULES_VARIABLE, "").replace(",", " ").split()
    prefixes = tuple(f"{name}." for name in (*TRUSTED_MODULES, *extra_modules))
    parts = module_name.split(".")
    is_test_or_script = any(part == "tests" or part.startswith("__") for part in parts)
    if is_test_or_script or not f"{module_name}.".startswith(prefixes):
        raise InputError(
            f"{quote_text(class_path)} is not a detector of scikit-learn or PyOD. Give a full "
            "import path, such as pyod.models.ecod.ECOD. To allow a module of your own, list it "
            f"in the environment variable {MODULES_VARIABLE}."
        )


def _is_detector(candidate: object) -> bool:
    if not inspect.isclass(candidate) or inspect.isabstract(candidate):
        return False
    is_scikit_learn = issubclass(candidate, (OutlierMixin, DensityMixin, KernelDensity))
    return _is_pyod_detector(candidate) or is_scikit_learn


def _is_pyod_detector(candidate: type) -> bool:
    base_module = sys.modules.get("pyod.models.base")  # imported by any PyOD detector
    return base_module is not None and issubclass(candidate, base_module.BaseDetector)
