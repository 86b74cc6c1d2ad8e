"""From a path to raw tables. The first bytes determine the format, whatever the file's name."""

import codecs
import io
import re
import shutil
import sys
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, suppress
from dataclasses import replace
from importlib import import_module
from itertools import chain
from pathlib import Path
from typing import IO
lazy import zipfile

lazy import chardet

from ocsvm_cli.config.data import DataConfig
from ocsvm_cli.errors import InputError
from ocsvm_cli.formatting import format_list
from ocsvm_cli.readers.arrays import read_libsvm, read_matlab, read_numpy
from ocsvm_cli.readers.delimited import DelimitedReader, read_arff
from ocsvm_cli.readers.frames import read_columnar
from ocsvm_cli.readers.json_records import read_json_array, read_json_lines
from ocsvm_cli.readers.layout import HEAD_ROWS
from ocsvm_cli.readers.raw_table import RawTable, TextChunk, translate_errors
lazy from ocsvm_cli.readers.workbook import read_workbook

type Source = str | Path | IO[bytes]

CHUNK_SIZE = 8 << 20
"""Characters in a batch, and the limit for a line."""
MIN_CHUNK_SIZE = 8192
"""A shorter last chunk joins the previous one, so that a footer is never split."""
MAX_UNPACKED_BYTES = 4 << 30
"""The limit for a workbook or an .npz file, which is held in memory whole."""
_ENCODINGS = "utf-8 utf-8-sig utf-16 utf-16-le utf-16-be utf-32 cp1252 gb18030 cp932"
_SIGNATURES = {
    "gzip": rb"\x1f\x8b",
    "bz2": rb"BZh[1-9]",
    "lzma": rb"\xfd7zXZ",
    "zip": rb"PK(?:\x03\x04|\x05\x06)",
    "Parquet": rb"PAR1[\x15\x00]",
    "Arrow": rb"ARROW1\0",
    "an Arrow stream": rb"\xff{4}",
    "numpy": rb"\x93NUMPY",
    # Version 4 has no text: it begins with a matrix's type, shape, complex flag and name.
    "matlab": rb"MATLAB \d\.\d MAT-file|(?s:[\0\n\x14\x1e(2]\0{3}.{8}[\0\1]\0{3}[\2-@]\0{3}\w)",
    "workbook": rb"\xd0\xcf\x11\xe0",
}
_TEXT_SIGNATURES = {
    "arff": r"(?i)(?:\s|%.*+)*+@relation\s",
    "json_lines": r'(?:\s|(?:#|//).*+)*+\{ *".*\}[ \t\r]*(?:\n|$)',
    "json_array": r"\s*\[\s*\{",
    "markup": r'\s*(?:<[!?]|<html|\{\s*"|\[\s*\[)',
    # A row of zeros is its label alone. The lookahead excludes a date followed by a time.
    "libsvm": r"(?:\s|#.*+|[-+0-9.]++[ \t]*\n)*+(?![0-9]{4}-|[0-9]+\.[0-9]+\.)"
    r"(?!\d{4}[01]\d[0-3]\d\s+\d\d?:\d\d(?![.\d]|\s+\d+:))[-+0-9.eE]+"
    r"(?:[ \t]+(?:qid|[0-9]+):[^\s:,;]++)++[ \t\r]*(?:#|\n|$)",
}


def detect_binary_format(start: bytes) -> str | None:
    """Return the name of the binary format that begins with `start`, or None for text."""
    return next((name for name, form in _SIGNATURES.items() if re.match(form, start)), None)


def detect_text_format(start: str) -> str:
    """Return the name of the text format that begins with `start`."""
    return next((n for n, form in _TEXT_SIGNATURES.items() if re.match(form, start)), "delimited")


def detect_encoding(start: bytes, stored: str | None) -> str:
    """Return the encoding of the text that begins with `start`: UTF-8, `stored` or a guess."""
    if b"\0" not in start:
        for encoding in ("utf-8", stored or "utf-8"):
            with suppress(UnicodeError, LookupError):
                if not encoding.startswith(("utf-16", "utf-32")):
                    codecs.getincrementaldecoder(encoding)().decode(start, len(start) < CHUNK_SIZE)
                    return encoding
        # ASCII cells and repeated levels would distort the statistics.
        cells = dict.fromkeys(re.split(rb"[,;\t\r\n]", start))
        start = b" ".join(cell for cell in cells if not cell.isascii())
    guess = chardet.detect(start, include_encodings=_ENCODINGS.split())["encoding"]
    return (guess or "utf-8").lower()


def read_raw_tables(
    path: Source, config: DataConfig, encoding: str | None = None, separator: str | None = None
) -> Iterator[RawTable]:
    """Yield the batches of a file or a binary stream: at least one, which may have no rows.

    `encoding` and `separator` are the training file's, and apply where this one leaves them open.
    """
    is_file = isinstance(path, str | Path) and str(path) != "-"
    source = Path(str(path)).name or str(path) if is_file else "standard input"
    with ExitStack() as stack, translate_errors(source, "a table"):
        stream = stack.enter_context(_open_file(Path(str(path)))) if is_file else path
        if isinstance(stream, str | Path):
            if sys.stdin is None or sys.stdin.isatty():
                raise InputError("'-' means standard input, but nothing is piped in.")
            stream = sys.stdin.buffer
        if not is_file or not stream.seekable():
            copy = stack.enter_context(tempfile.TemporaryFile(buffering=0))
            shutil.copyfileobj(stream, copy)
            stream = copy
        stream, format_name = _unpack_stream(source, stream, stack)
        if format_name is None:
            start = _read_first_bytes(stream, CHUNK_SIZE)
            encoding = config.encoding or detect_encoding(start, encoding)
            note = f"{source}: the encoding is {encoding}; data.encoding overrides it."
            notes = () if encoding.startswith("utf-8") else (note,)
            chunks = _decode_chunks(source, stream, encoding)
            for raw in _read_text(source, chunks, config, separator):
                yield replace(raw, encoding=encoding, notes=(*notes, *raw.notes))
        elif format_name == "workbook":
            yield read_workbook(source, stream, config)
        elif format_name in ("numpy", "matlab"):
            yield (read_numpy if format_name == "numpy" else read_matlab)(source, stream, config)
        else:
            yield from read_columnar(source, stream, format_name, config.columns)


def _open_file(path: Path) -> IO[bytes]:
    """Open `path` unbuffered: Polars reads the descriptor, which a buffered seek does not move."""
    try:
        return path.open("rb", buffering=0)
    except FileNotFoundError:
        raise InputError(f"There is no file {path}.") from None
    except IsADirectoryError:
        raise InputError(f"{path} is a directory. Name a data file in it.") from None
    except (OSError, ValueError) as error:
        cause = getattr(error, "strerror", None) or error
        raise InputError(f"{path} cannot be opened: {cause}.") from None


def _read_first_bytes(stream: IO[bytes], size: int) -> bytes:
    stream.seek(0)
    start = stream.read(size)
    stream.seek(0)
    return start


def _unpack_stream(
    source: str, stream: IO[bytes], stack: ExitStack
) -> tuple[IO[bytes], str | None]:
    """Return the decompressed stream and its binary format."""
    format_name = detect_binary_format(_read_first_bytes(stream, 32))
    if format_name in ("gzip", "bz2", "lzma"):
        stream = stack.enter_context(import_module(f"compression.{format_name}").open(stream))
        format_name = detect_binary_format(_read_first_bytes(stream, 32))
    if format_name != "zip":
        return stream, format_name
    archive = stack.enter_context(zipfile.ZipFile(stream))
    names = [n for n in archive.namelist() if not n.endswith("/") and "__MACOSX" not in n]
    is_workbook = any(name.startswith("xl/") or name == "content.xml" for name in names)
    if is_workbook or any(name.endswith(".npy") for name in names):
        if sum(member.file_size for member in archive.infolist()) > MAX_UNPACKED_BYTES:
            raise InputError(f"{source} unpacks to over {MAX_UNPACKED_BYTES >> 30} GB, the limit.")
        stream.seek(0)
        return stream, "workbook" if is_workbook else "numpy"
    if len(names) != 1 or archive.getinfo(names[0]).flag_bits & 1:
        raise InputError(f"{source} is an archive of {format_list(names) or 'nothing'}. Unpack it.")
    stream = stack.enter_context(archive.open(names[0]))
    return stream, detect_binary_format(_read_first_bytes(stream, 32))


def _read_text(
    source: str, chunks: Iterator[TextChunk], config: DataConfig, separator: str | None
) -> Iterable[RawTable]:
    chunks = chain([first := next(chunks)], chunks)
    match detect_text_format(first.text):
        case "markup":
            raise InputError(f"{source} is a web page, XML or JSON without rows. Save it as CSV.")
        case "arff":
            return read_arff(source, chunks)
        case "json_lines":
            return read_json_lines(source, chunks)
        case "json_array":
            return [read_json_array(source, "".join(chunk.text for chunk in chunks))]
        case "libsvm":
            return [read_libsvm(source, "".join(chunk.text for chunk in chunks), config)]
    return DelimitedReader(source, first.text, config, separator).read_chunks(chunks)


def _read_lines(source: str, text: IO[str], start: str, size: int) -> str:
    """Return `start`, `size` characters, and the rest of their last line and of any open quote."""
    parts = [start, chunk := text.read(size)]
    is_quoted = '"' in chunk and chunk.count('"') % 2 == 1
    for _ in range(HEAD_ROWS):
        parts.append(line := text.readline(CHUNK_SIZE))
        if len(line) == CHUNK_SIZE:
            raise InputError(f"{source}: a line exceeds the limit of {CHUNK_SIZE:,} characters.")
        if not (is_quoted := is_quoted != line.count('"') % 2):
            break
    return "".join(parts)


def _decode_chunks(source: str, stream: IO[bytes], encoding: str) -> Iterator[TextChunk]:
    """Yield at least one chunk."""
    lines, rest = range(1, 1), ""
    try:
        with io.TextIOWrapper(stream, encoding) as text:
            while True:
                chunk = _read_lines(source, text, rest, CHUNK_SIZE)
                if len(rest := _read_lines(source, text, "", MIN_CHUNK_SIZE)) < MIN_CHUNK_SIZE:
                    chunk, rest = chunk + rest, ""
                if "\0" in chunk:
                    raise UnicodeError("it has NUL bytes")
                lines = range(lines.stop, lines.stop + chunk.count("\n"))
                chunk = chunk.lstrip("\ufeff").rstrip("\x1a")
                yield TextChunk(chunk, lines, "batch" if rest else "file")
                if not rest:
                    return
    except LookupError:
        raise InputError(f"data.encoding: {encoding!r} is not a text encoding.") from None
    except UnicodeError as error:
        cause = str(error)
        if isinstance(error, UnicodeDecodeError):
            cause = f"at {error.object[max(error.start - 20, 0) : error.end + 10]!r}"
        raise InputError(
            f"{source} is not text in {encoding} ({cause}), nor in a known binary format. "
            "If it is text, name its encoding with data.encoding."
        ) from None
