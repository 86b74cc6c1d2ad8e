"""The model file: a zip of one JSON header and plain arrays. Loading it runs no code."""

import json
import math
import re
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from ocsvm_cli.errors import InputError
from ocsvm_cli.files import derive_lock_path, hold_lock, open_atomically
from ocsvm_cli.pipeline import Pipeline
from ocsvm_cli.storage.migrations import FORMAT_VERSION, migrate_pipeline
from ocsvm_cli.storage.schema.pipeline import PipelineRecord
from ocsvm_cli.version import __version__

LOCK_TIMEOUT_SECONDS = 30
HEADER = "model.json"
ARRAY = "$array"
MAX_UNPACKED_BYTES = 4 * 2**30
MAX_HEADER_BYTES = 64 * 2**20
MAX_INFLATION = 100
"""We do not compress, but a file may have been zipped again."""


@dataclass(frozen=True)
class ModelFile:
    """A loaded pipeline, with the format version and the release that wrote its file."""

    format_version: int
    written_by: str
    pipeline: Pipeline


def save_model(pipeline: Pipeline, path: Path) -> None:
    """Write `pipeline` to `path` atomically, after any update of the model that is there."""
    with (
        lock_model_file(path)
        if derive_lock_path(path).exists() and path.exists()
        else nullcontext()
    ):
        write_model(pipeline, path)


def write_model(pipeline: Pipeline, path: Path) -> None:
    """Write `pipeline` to `path` atomically, in the current format, without taking the lock."""
    record = PipelineRecord.model_validate(pipeline).model_dump()
    header = {"format": FORMAT_VERSION, "written_by": __version__, "pipeline": record}
    parts: dict[np.dtype, list[np.ndarray]] = {}

    def add_array(array: np.ndarray) -> dict[str, object]:
        """Arrays of one type share a member: 500 entities have about 20,000 of them."""
        parts.setdefault(array.dtype, []).append(array.ravel("A"))
        name = f"{list(parts).index(array.dtype)}.npy"
        return {ARRAY: name, "shape": array.shape, "order": "F" if np.isfortran(array) else "C"}

    with open_atomically(path) as file, zipfile.ZipFile(file, "w") as archive:
        archive.writestr(zipfile.ZipInfo(HEADER), json.dumps(header, default=add_array))
        for index, arrays in enumerate(parts.values()):
            with archive.open(zipfile.ZipInfo(f"{index}.npy"), "w", force_zip64=True) as member:
                descriptor, shape = (
                    np.lib.format.dtype_to_descr(arrays[0].dtype),
                    (sum(map(len, arrays)),),
                )
                fields = {"descr": descriptor, "fortran_order": False, "shape": shape}
                np.lib.format.write_array_header_1_0(member, fields)
                member.writelines(array.view(np.uint8) for array in arrays)
        _check_size(archive, path, MAX_UNPACKED_BYTES)  # a file over the limit could not be loaded


def load_model(path: Path) -> ModelFile:
    """Read a model file of any released format. A damaged one raises `InputError`."""
    with path.open("rb") as file:
        try:
            with zipfile.ZipFile(file) as archive:
                _check_size(archive, path, path.stat().st_size)
                _check_format(header := archive.read(HEADER), path)
                contents = json.loads(header, object_hook=_create_array_reader(archive))
            record = migrate_pipeline(contents["pipeline"], contents["format"])
            pipeline = PipelineRecord.model_validate(record).build_pipeline()
            loaded = ModelFile(contents["format"], contents["written_by"], pipeline)
        except InputError:
            raise
        except Exception as error:  # zip, JSON, NumPy and pydantic each fail in their own ways
            cause = (str(error) or type(error).__name__).splitlines()[0][:200]
            raise InputError(
                f"{path} is not an ocsvm model file, or it is truncated or damaged ({cause}). "
                "Make it again with ocsvm fit."
            ) from error
    return loaded


@contextmanager
def lock_model_file(path: Path) -> Iterator[None]:
    """Hold the lock for reading, updating and saving `path`, so that no update is lost."""
    path.stat()  # a missing model must not leave a lock file
    message = (
        f"Another process has been updating {path} for over {LOCK_TIMEOUT_SECONDS} s. "
        "Try again when it has ended."
    )
    with hold_lock(derive_lock_path(path), LOCK_TIMEOUT_SECONDS, message):
        yield


def _check_size(archive: zipfile.ZipFile, path: Path, packed_size: int) -> None:
    size = sum(member.file_size for member in archive.filelist)
    limit = min(MAX_UNPACKED_BYTES, MAX_INFLATION * packed_size + 2**24)
    if size > limit or archive.getinfo(HEADER).file_size > MAX_HEADER_BYTES:
        raise InputError(
            f"{path} would unpack to {size:,} bytes; the limit for a model file of its size is "
            f"{limit:,}, of which {MAX_HEADER_BYTES:,} for its header."
        )


def _check_format(header: bytes, path: Path) -> None:
    """The number is the header's first key, so a large header need not be parsed twice."""
    if (match := re.search(rb'"format":\s*(\d+)', header)) and int(match[1]) > FORMAT_VERSION:
        raise InputError(
            f"{path} is in model format {int(match[1])}, from a newer ocsvm; this one "
            f"({__version__}) reads up to format {FORMAT_VERSION}. Upgrade ocsvm."
        )


def _create_array_reader(archive: zipfile.ZipFile) -> Any:
    remainders: dict[str, np.ndarray] = {}

    def resolve_array(entry: dict[str, Any]) -> Any:
        """Each value is read once, or a short header could fill the memory."""
        if not isinstance(name := entry.get(ARRAY), str) or len(entry) not in (1, 3):
            return entry
        if name not in remainders:
            with archive.open(name) as member:
                array = np.lib.format.read_array(member, allow_pickle=False)
                if member.read(1):  # reaching the end also verifies the checksum
                    raise ValueError(f"{name} is longer than its array")
            remainders[name] = array
            if len(entry) == 1:  # in formats 1 and 2, a member is one array
                remainders[name] = np.empty(0)
                return array
        values, size = remainders[name], math.prod(entry["shape"])
        remainders[name] = values[size:]
        return values[:size].reshape(entry["shape"], order=entry["order"])

    return resolve_array
