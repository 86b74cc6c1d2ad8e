"""Detecting a model file that was edited after it was written.

From format 3, a checksum covers the whole file. Earlier formats have none, so their header is
compared with the structure that their release always wrote.
"""

import json
import math
import zipfile
import zlib
from collections.abc import Iterator
from typing import Any

HEADER = "model.json"
CHECKSUM = "checksum.txt"
ARRAY = "$array"
FIRST_CHECKSUM_FORMAT = 3

_FIELD_COUNTS = {
    "settings": (5, 5),
    "settings.preprocess": (3, 3),
    "settings.model": (8, 8),
    "settings.solver": (3, 3),
    "settings.threshold": (3, 4),
    "data": (19, 28),
    "recipe": (5, 0),
    "feature_specs": (0, 8),
    "transform": (4, 6),
    "kernel": (5, 4),
    "schedule": (0, 4),
    "schedule.config": (0, 5),
    "history": (5, 4),
}
"""The sizes in formats 1 and 2 of the records in which a missing field would take its default."""
_EXCLUSIVE_MINIMUMS = {
    **dict.fromkeys(("gamma", "nu", "unseen_frequency", "z_score", "retained_count"), 0),
    **dict.fromkeys(("column_index", "log_start", "refit_count"), -1),
    **dict.fromkeys(("rho", "coef0"), -math.inf),
}
_USER_KEYED_FIELDS = ("levels", "columns")
"""The keys of these are column names, which may equal the name of a field."""


def compute_checksum(archive: zipfile.ZipFile, header_text: bytes) -> str:
    """Return a CRC of the header without its whitespace, and of the CRCs of the array members."""
    arrays = [member for member in archive.filelist if member.filename.endswith(".npy")]
    array_crcs = sorted((member.filename, member.CRC) for member in arrays)
    header_crc = zlib.crc32(header_text.translate(None, b" \t\r\n"))
    return f"{zlib.crc32(json.dumps(array_crcs).encode(), header_crc):08x}"


def check_integrity(archive: zipfile.ZipFile, header_text: bytes, format_version: int) -> None:
    """Raise `ValueError` if the model file `archive` is not as its release wrote it."""
    if format_version >= FIRST_CHECKSUM_FORMAT:
        if archive.read(CHECKSUM).decode() != compute_checksum(archive, header_text):
            raise ValueError(f"it was changed after it was written: {CHECKSUM} does not match")
        return
    references = []
    for path, record in _iter_records(json.loads(header_text)["pipeline"], "pipeline"):
        if ARRAY in record:
            references.append(record)
        elif not path.endswith(_USER_KEYED_FIELDS) and ".levels." not in path:
            _check_record(record, path, format_version)
    array_count = sum(name.endswith(".npy") for name in archive.namelist())
    if references != [{ARRAY: f"{index}.npy"} for index in range(array_count)]:
        raise ValueError(f"{HEADER} does not refer to each array once, in order")


def _iter_records(value: Any, path: str) -> Iterator[tuple[str, dict[str, Any]]]:
    """Yield each JSON object in `value` with its dotted path, which omits list indices."""
    if isinstance(value, list):
        for item in value:
            yield from _iter_records(item, path)
    elif isinstance(value, dict):
        yield path, value
        for key, item in value.items():
            yield from _iter_records(item, f"{path}.{key}")


def _check_record(record: dict[str, Any], path: str, format_version: int) -> None:
    for name, field_counts in _FIELD_COUNTS.items():
        field_count = field_counts[format_version - 1]
        if path.endswith(f".{name}") and len(record) < field_count:
            raise ValueError(f"{path} has {len(record)} of its {field_count} fields")
    for key, minimum in _EXCLUSIVE_MINIMUMS.items():
        value = record.get(key)
        if isinstance(value, (int, float)) and not minimum < value < math.inf:
            raise ValueError(f"{path}.{key} is out of range: {value}")
