"""The model file: a zip of one JSON header and plain arrays. Loading it runs no code."""

import io
import json
import math
import os
import re
import zipfile
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass
from functools import partial
from importlib import import_module
from itertools import count
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
lazy from pydantic import ValidationError

from ocsvm_cli.errors import InputError
from ocsvm_cli.files import derive_lock_path, hold_lock, open_atomically
from ocsvm_cli.parallel.prefetch import start_call
from ocsvm_cli.storage.integrity import ARRAY, CHECKSUM, HEADER, check_integrity, compute_checksum
from ocsvm_cli.storage.migrations import FORMAT_VERSION, restore_pipeline
from ocsvm_cli.version import __version__
lazy from ocsvm_cli.model.model import FittedModel
lazy from ocsvm_cli.pipeline import Pipeline
lazy from ocsvm_cli.storage.documents import Document, decode_document, encode_document

LOCK_TIMEOUT_SECONDS = 30
MEMBER_BYTES = 2**23
"""Arrays of one dtype share a member until it has this size: 500 entities have 25,000 arrays."""
MIN_THREAD_BYTES = 2**20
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
    is_shared = derive_lock_path(path).exists() and path.exists()
    with lock_model_file(path) if is_shared else nullcontext():
        write_model(pipeline, path)


def write_model(pipeline: Pipeline, path: Path) -> None:
    """Write `pipeline` to `path` atomically, in the current format, without taking the lock."""
    with open_atomically(path) as file, zipfile.ZipFile(file, "w") as archive:
        text = _write_arrays(archive, file, encode_document(pipeline))
        archive.writestr(zipfile.ZipInfo(HEADER), text)
        archive.writestr(zipfile.ZipInfo(CHECKSUM), compute_checksum(archive, text.encode()))
        _check_size(archive, path, MAX_UNPACKED_BYTES)  # a file over the limit could not be loaded


def load_model(path: Path, imports: Sequence[str] = ("ocsvm_cli.pipeline",)) -> ModelFile:
    """Read a model file of any released format. A damaged one raises `InputError`.

    The modules in `imports` are imported while a thread reads the large members.
    """
    with path.open("rb") as file:
        try:
            with zipfile.ZipFile(file) as archive, ThreadPoolExecutor(1) as reader:
                _check_size(archive, path, path.stat().st_size)
                header = _read_header(archive, path, reader, imports)
            pipeline = restore_pipeline(header["pipeline"], header["format"])
            for member in pipeline.members.values():
                _check_model(member.model, len(pipeline.feature_specs))
            return ModelFile(header["format"], header["written_by"], pipeline)
        except InputError:
            raise
        except Exception as error:  # zip, JSON, NumPy and pydantic each fail in their own ways
            raise InputError(
                f"{path} is not an ocsvm model file, or it is truncated or damaged "
                f"({_describe_error(error)[:200]}). Make it again with ocsvm fit."
            ) from error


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


def _write_arrays(archive: zipfile.ZipFile, file: BinaryIO, document: Document) -> str:
    """Write the arrays of `document` in a thread. Meanwhile, encode model.json and return it."""
    header = {"format": FORMAT_VERSION, "written_by": __version__, "pipeline": document}
    members: dict[np.dtype, tuple[str, int, list[np.ndarray]]] = {}
    indices, pending = count(), list[Callable[[], None]]()

    def write_member(name: str, size: int, arrays: list[np.ndarray]) -> None:
        archive.writestr(zipfile.ZipInfo(name), _encode_arrays(arrays))
        if size >= MEMBER_BYTES and Path(file.name).is_file():  # shortens the final fsync
            pending.append(start_call(syncer, os.fsync, file))

    def add_array(array: np.ndarray) -> Document:
        name, size, arrays = members.get(array.dtype) or (f"{next(indices)}.npy", 0, [])
        arrays.append(array.ravel("A"))
        members[array.dtype] = name, (size := size + array.nbytes), arrays
        if size >= MEMBER_BYTES:
            pending.append(start_call(writer, write_member, *members.pop(array.dtype)))
        return {ARRAY: name, "shape": array.shape, "order": "F" if np.isfortran(array) else "C"}

    with ThreadPoolExecutor(1) as syncer, ThreadPoolExecutor(1) as writer:
        text = json.dumps(header, default=add_array, separators=(",", ":"), check_circular=False)
        if pending:  # a small model is faster without a thread
            pending += [start_call(writer, write_member, *each) for each in members.values()]
        else:
            pending += [partial(write_member, *each) for each in members.values()]
        decode_document(Pipeline, document)  # a file that cannot be loaded must not replace a model
    for get_result in pending:
        get_result()
    pending.clear()  # its reference cycle would keep each saved model's arrays in memory
    return text


def _encode_arrays(arrays: list[np.ndarray]) -> bytes:
    """Return the `.npy` file of the concatenated one-dimensional `arrays`."""
    shape, header = (sum(map(len, arrays)),), io.BytesIO()
    fields = {"descr": arrays[0].dtype.str, "fortran_order": False, "shape": shape}
    np.lib.format.write_array_header_1_0(header, fields)
    return b"".join([header.getvalue(), *(array.view(np.uint8) for array in arrays)])


def _check_size(archive: zipfile.ZipFile, path: Path, packed_size: int) -> None:
    size = sum(member.file_size for member in archive.filelist)
    limit = min(MAX_UNPACKED_BYTES, MAX_INFLATION * packed_size + 2**24)
    if size > limit or archive.getinfo(HEADER).file_size > MAX_HEADER_BYTES:
        raise InputError(
            f"{path} would unpack to {size:,} bytes; the limit for a model file of its size is "
            f"{limit:,}, of which {MAX_HEADER_BYTES:,} for its header."
        )


def _read_header(
    archive: zipfile.ZipFile, path: Path, reader: ThreadPoolExecutor, imports: Sequence[str]
) -> Any:
    """Return model.json, with each reference to an array replaced by the array."""
    text = archive.read(HEADER)
    match = re.search(rb'"format":\s*(\d+)', text)  # before its arrays, whose form may differ
    if match and int(match[1]) > FORMAT_VERSION:
        raise InputError(
            f"{path} is in model format {int(match[1])}, from a newer ocsvm; this one "
            f"({__version__}) reads up to format {FORMAT_VERSION}. Upgrade ocsvm."
        )
    names = [each.filename for each in archive.filelist if each.file_size >= MIN_THREAD_BYTES]
    pending = {n: start_call(reader, _read_array, archive, n) for n in names if n != HEADER}
    for module in imports if pending else ():
        import_module(module)
    unread: dict[str, np.ndarray] = {}

    def resolve_array(entry: Document) -> Any:
        """Each value is read once, or a short header could fill the memory."""
        if not isinstance(name := entry.get(ARRAY), str) or len(entry) not in (1, 3):
            return entry
        if name not in unread:
            unread[name] = pending[name]() if name in pending else _read_array(archive, name)
        values = unread[name]
        if len(entry) == 1:  # in formats 1 and 2, a member is one array
            unread[name] = np.empty(0)
            return values
        size = math.prod(entry["shape"])
        unread[name] = values[size:]
        return values[:size].reshape(entry["shape"], order=entry["order"])

    header = json.loads(text, object_hook=resolve_array)
    if any(map(len, unread.values())):
        raise ValueError(f"the shapes in {HEADER} do not match the arrays")
    check_integrity(archive, text, header["format"])
    return header


def _read_array(archive: zipfile.ZipFile, name: str) -> np.ndarray:
    """`np.load` copies in small blocks, and a thread would wait for the GIL after each."""
    file = io.BytesIO(content := archive.read(name))  # verifies the CRC
    np.lib.format.read_magic(file)
    shape, is_fortran, dtype = np.lib.format.read_array_header_1_0(file)
    values = np.frombuffer(content, dtype, offset=file.tell()).copy()  # refuses Python objects
    return values.reshape(shape, order="F" if is_fortran else "C")


def _check_model(model: FittedModel, feature_count: int) -> None:
    """Raise unless the arrays of `model` match `feature_count`."""
    row = model.imputer.fill_missing(model.imputer.medians[None])  # raises for a wrong column index
    for svm in {*model.svms, *model.view_svms.values()}:
        if {row.shape[1:], svm.rows.shape[1:]} != {(feature_count,)}:
            raise ValueError(f"the support vectors do not have {feature_count} features")
        # This sum bounds the number of indicator columns.
        if not all(math.isclose(each.frequencies.sum(), 1) for each in svm.transform.categories):
            raise ValueError("the frequencies of a category do not sum to 1")
        svm.transform.apply(row)


def _describe_error(error: Exception) -> str:
    if isinstance(error, ValidationError):
        first = error.errors()[0]
        field_path = ".".join(str(step) for step in first["loc"] if step != "None")
        return f"{field_path}: {first['msg'].removeprefix('Value error, ')}"
    return (str(error) or type(error).__name__).splitlines()[0]
