"""Comparing stored results with recomputed ones, within the documented tolerances."""

import math
import re
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import polars as pl

from ocsvm_cli.config.schema import Config
from ocsvm_cli.storage import run_directory as files
from ocsvm_cli.storage.schema.benchmark import TIMES_TABLE
from ocsvm_cli.storage.table_output import CONTROL

RELATIVE_TOLERANCE, ABSOLUTE_TOLERANCE = 2e-6, 1e-9
ABSOLUTE_TOLERANCES = {
    **dict.fromkeys(("score", "smoothed_score"), 1e-5),
    **dict.fromkeys(("margin", "kkt_violation", "duality_gap", "slack"), 1e-6),
}
MAX_POLISHED_VIOLATION = 1e-9
"""An exact fit whose KKT violation exceeds this fraction of ρ has stopped at `solver.tol`."""
UNPOLISHED_TOLERANCES = {
    "rho": (1e-4, 0.0),
    **dict.fromkeys(("score", "smoothed_score"), (RELATIVE_TOLERANCE, 2e-4)),
    "p_value": (RELATIVE_TOLERANCE, 2e-3),
    **dict.fromkeys(("n_support", "n_bound", "n_outside"), (0.02, 0.0)),
}
"""The relative and absolute amounts by which two such fits may differ between processors."""
WORDING_KEYS = {"title", "description", "notes", "groups", "choices", "warnings"}
"""Text for people, which may change between releases, as may `WORDING_COLUMNS`."""
WORDING_COLUMNS = {"reason", "kind_reason", "error"}

type AnyResults = files.Results | files.BenchmarkResults


class Difference(NamedTuple):
    """One value that is not reproduced."""

    file: str
    location: str
    expected: Any
    actual: Any

    def __str__(self) -> str:
        is_numeric = _is_number(self.expected) and _is_number(self.actual)
        amount = f" (differs by {self.actual - self.expected:+.3g})" if is_numeric else ""
        return f"{self.file}: {self.location}: stored {self.expected}, now {self.actual}{amount}"


def compare_results(
    expected: AnyResults, actual: AnyResults, config: Config
) -> Iterator[Difference]:
    """Yield the differences of two runs of `config`. What only `actual` has is no difference."""
    summary: dict[str, Any] = dict(expected.summary)
    fits = [summary.get("fit", {}), *expected.tables.get("fits", pl.DataFrame()).to_dicts()]
    unpolished = any(map(_is_unpolished, fits))
    actual_values = flatten_keys(actual.summary)
    for key, value in flatten_keys(summary).items():
        section, name = key.partition(".")[0], key.rpartition(".")[2]
        if section in {*WORDING_KEYS, "tables"} or name in WORDING_COLUMNS:
            continue
        if not _is_within_tolerance(name, value, actual_values.get(key), _is_unpolished(fits[0])):
            yield Difference(files.SUMMARY, key, value, actual_values.get(key))
    if isinstance(expected, files.Results) and isinstance(actual, files.Results):
        yield from _compare_frames(expected.scores, actual.scores, files.SCORES, unpolished)
    for name, table in expected.tables.items():
        # The exact solver's iterates are no result, and differ between processors.
        if name != TIMES_TABLE and (name != "trace" or config.solver.name != "exact"):
            file = f"{files.TABLES}/{name}.csv"
            actual_table = actual.tables.get(name, pl.DataFrame())
            yield from _compare_frames(table, actual_table, file, unpolished)


def flatten_keys(values: Mapping[Any, Any], prefix: str = "") -> dict[str, Any]:
    """Return the leaves of `values` by dotted key. A list of mappings is keyed by index."""
    leaves: dict[str, Any] = {}
    for key, value in values.items():
        if isinstance(value, list) and any(isinstance(each, dict) for each in value):
            leaves |= flatten_keys(dict(enumerate(value)), f"{prefix}{key}.")
        elif isinstance(value, dict):
            leaves |= flatten_keys(value, f"{prefix}{key}.")
        else:
            leaves[f"{prefix}{key}"] = value
    return leaves


def _is_unpolished(fit: Mapping[str, Any]) -> bool:
    """Whether the certificate `fit` is of a converged fit that stopped at its tolerance."""
    violation, rho = fit.get("kkt_violation"), fit.get("rho")
    is_certified = fit.get("converged") is True and _is_number(violation) and _is_number(rho)
    return is_certified and fit["kkt_violation"] > MAX_POLISHED_VIOLATION * abs(fit["rho"])


def _compare_frames(
    expected: pl.DataFrame, actual: pl.DataFrame, file: str, unpolished: bool
) -> Iterator[Difference]:
    """A row that holds a certificate is judged by that, and any other by `unpolished`."""
    if expected.height != actual.height:
        yield Difference(file, "the number of lines", expected.height, actual.height)
        return
    has_certificates = {"kkt_violation", "rho", "converged"} <= {*expected.columns}
    for name in expected.columns:
        if name in WORDING_COLUMNS:
            continue
        if name not in actual.columns:
            yield Difference(file, f"the column {name}", "present", "absent")
        elif not expected[name].equals(actual[name]):
            for index, (stored, now) in enumerate(zip(expected[name], actual[name], strict=True)):
                if has_certificates:
                    unpolished = _is_unpolished(expected.row(index, named=True))
                if not _is_within_tolerance(name, stored, now, unpolished):
                    yield Difference(file, f"line {index + 2}, {name}", stored, now)


def _is_number(value: object) -> bool:
    return isinstance(value, int | float) and not isinstance(value, bool)


def _is_within_tolerance(name: str, expected: Any, actual: Any, unpolished: bool) -> bool:
    if not (_is_number(expected) and _is_number(actual)):
        return _normalize_text(expected) == _normalize_text(actual)
    if unpolished and name in UNPOLISHED_TOLERANCES:
        relative, absolute = UNPOLISHED_TOLERANCES[name]
    elif isinstance(expected, int) and isinstance(actual, int):
        return expected == actual
    else:
        relative = RELATIVE_TOLERANCE
        absolute = ABSOLUTE_TOLERANCES.get(name, ABSOLUTE_TOLERANCE)
    is_close = math.isclose(expected, actual, rel_tol=relative, abs_tol=absolute)
    return is_close or (math.isnan(expected) and math.isnan(actual))


def _normalize_text(value: object) -> str:
    """Return the text of `value` as a round trip through CSV leaves it."""
    return "" if value is None else re.sub(CONTROL, "�", str(value)).lower()
