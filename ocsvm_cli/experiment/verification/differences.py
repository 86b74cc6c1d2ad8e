"""Comparing stored results with recomputed ones, within the documented tolerances."""

import math
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import polars as pl

from ocsvm_cli.storage.table_output import CONTROL


class Tolerance(NamedTuple):
    relative: float
    absolute: float


DEFAULT_TOLERANCE = Tolerance(2e-6, 1e-9)
ABSOLUTE_TOLERANCES = {
    **dict.fromkeys(("score", "smoothed_score"), 1e-5),
    **dict.fromkeys(("margin", "kkt_violation", "duality_gap", "slack"), 1e-6),
}
MAX_POLISHED_VIOLATION = 1e-9
"""An exact fit whose KKT violation exceeds this fraction of ρ has stopped at `solver.tol`."""
UNPOLISHED_TOLERANCES = {
    "rho": Tolerance(1e-4, 0.0),
    **dict.fromkeys(("score", "smoothed_score"), Tolerance(DEFAULT_TOLERANCE.relative, 2e-4)),
    "p_value": Tolerance(DEFAULT_TOLERANCE.relative, 2e-3),
    **dict.fromkeys(("n_support", "n_bound", "n_outside"), Tolerance(0.02, 0.0)),
}
"""The amounts by which two such fits may differ between processors."""
UNCOMPARED_KEYS = frozenset(
    ("title", "description", "notes", "choices", "warnings", "reason", "kind_reason", "error")
)
"""Wording may change between releases."""


@dataclass(frozen=True)
class Difference:
    """One value that is not reproduced."""

    file: str
    location: str
    expected: Any
    actual: Any

    def __str__(self) -> str:
        is_numeric = _is_number(self.expected) and _is_number(self.actual)
        amount = f" (differs by {self.actual - self.expected:+.3g})" if is_numeric else ""
        return f"{self.file}: {self.location}: stored {self.expected}, now {self.actual}{amount}"


def is_unpolished(fit: Mapping[str, Any]) -> bool:
    """Whether the certificate `fit` is of a converged fit that stopped at its tolerance."""
    violation, rho = fit.get("kkt_violation"), fit.get("rho")
    is_certified = fit.get("converged") is True and _is_number(violation) and _is_number(rho)
    return is_certified and fit["kkt_violation"] > MAX_POLISHED_VIOLATION * abs(fit["rho"])


def compare_mappings(
    expected: Mapping[str, Any], actual: Mapping[str, Any], file: str, prefix: str = ""
) -> Iterator[Difference]:
    """Yield the differences of nested mappings. A key that only `actual` has is none."""
    for name, value in expected.items():
        if name in UNCOMPARED_KEYS and prefix in ("", "data."):
            continue
        if isinstance(value, dict) and isinstance(actual.get(name), dict):
            yield from compare_mappings(value, actual[name], file, f"{prefix}{name}.")
        elif not _is_within_tolerance(name, value, actual.get(name), is_unpolished(expected)):
            yield Difference(file, prefix + name, value, actual.get(name))


def compare_frames(
    expected: pl.DataFrame, actual: pl.DataFrame, file: str, *, unpolished: bool = False
) -> Iterator[Difference]:
    """Yield the differences of two tables. A column that only `actual` has is none.

    `unpolished` says whether the values come from a fit that stopped at its tolerance. A row that
    holds a certificate is judged by that instead.
    """
    if expected.height != actual.height:
        yield Difference(file, "the number of lines", expected.height, actual.height)
        return
    has_certificates = {"kkt_violation", "rho", "converged"} <= {*expected.columns}
    for name in expected.columns:
        if name in UNCOMPARED_KEYS:
            continue
        if name not in actual.columns:
            yield Difference(file, f"the column {name}", "present", "absent")
        elif not expected[name].equals(actual[name]):
            for index, (stored, now) in enumerate(zip(expected[name], actual[name], strict=True)):
                if has_certificates:
                    unpolished = is_unpolished(expected.row(index, named=True))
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
        relative = DEFAULT_TOLERANCE.relative
        absolute = ABSOLUTE_TOLERANCES.get(name, DEFAULT_TOLERANCE.absolute)
    is_close = math.isclose(expected, actual, rel_tol=relative, abs_tol=absolute)
    return is_close or (math.isnan(expected) and math.isnan(actual))


def _normalize_text(value: object) -> str:
    """Return the text of `value` as a round trip through CSV leaves it."""
    return "" if value is None else re.sub(CONTROL, "�", str(value)).lower()
