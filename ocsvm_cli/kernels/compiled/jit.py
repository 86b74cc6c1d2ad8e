# mypy: disable-error-code="no-untyped-call"
"""The decorator for compiled functions, and their on-disk cache."""

import hashlib
import logging
import os
import pickle
import sys
import tempfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any, cast

import numba
from numba.core.caching import NullCache
from numba.core.compiler import CompileResult
from numba.misc.appdirs import user_cache_dir

from ocsvm_cli.errors import InputError

PACKAGE_DIRECTORY = Path(__file__).parent
COMPILER_OPTIONS: dict[str, Any] = {"error_model": "numpy", "_nrt": False, "no_cfunc_wrapper": True}
INLINED_SOURCES = ("jit.py", "shortcuts.py", "simd.py", "tile.py", "../kernel.py")
"""The only modules whose code or constants a compiled function may use, besides its own."""


def compile_function[Function: Callable[..., Any]](function: Function) -> Function:
    """Compile `function` on the first call with each signature, or load it from the cache.

    The function releases the GIL. It cannot allocate arrays, so callers pass its buffers.
    """
    if numba.config.DISABLE_JIT:  # type: ignore[attr-defined]
        raise InputError("ocsvm's vector code runs only when compiled. Unset NUMBA_DISABLE_JIT.")
    dispatcher = numba.njit(nogil=True, **COMPILER_OPTIONS)(function)
    cast(Any, dispatcher)._cache = MachineCodeCache(function)
    return cast(Function, dispatcher)


def compile_helper[Function: Callable[..., Any]](function: Function) -> Function:
    """Mark a helper that only compiled functions call. Its code is cached as part of theirs."""
    options = {"no_cpython_wrapper": True, "forceinline": True, **COMPILER_OPTIONS}
    return cast(Function, numba.njit(**options)(function))


class MachineCodeCache(NullCache):
    """One file for each function, signature, processor and version of the source.

    Numba's own cache misses changes to inlined modules, and processes that compile different
    signatures at the same time can corrupt its shared index. Here each file is written atomically,
    and zlib's checksum keeps damaged machine code from being loaded.
    """

    def __init__(self, function: Callable[..., Any]) -> None:
        self.function_name, self.source_path = function.__name__, function.__code__.co_filename
        self.module_name = function.__module__  # a cached function imports it when loaded

    def load_overload(self, signature: Any, context: Any) -> Any:
        file_name = self._build_file_name(signature, context.codegen())
        for directory in iter_cache_directories():
            with suppress(OSError, zlib.error):
                state = pickle.loads(zlib.decompress((directory / file_name).read_bytes()))
                return CompileResult._rebuild(context, *state)
        _log_compilation()
        context.refresh()  # imports the compiler's overloads, which a cache hit does not need
        return None

    def save_overload(self, signature: Any, result: Any) -> None:
        content = zlib.compress(numba.core.serialize.dumps(result._reduce()))
        for directory in iter_cache_directories():
            with suppress(OSError):
                directory.mkdir(parents=True, exist_ok=True)
                with tempfile.TemporaryDirectory(dir=directory) as staging_directory:
                    path = Path(staging_directory, self._build_file_name(signature, result.codegen))
                    path.write_bytes(content)
                    path.replace(directory / path.name)
                return

    def _build_file_name(self, signature: Any, codegen: Any) -> str:
        versions = numba.__version__, sys.implementation.cache_tag, codegen.magic_tuple()
        key = repr((self.module_name, _hash_sources(self.source_path), str(signature), versions))
        return f"{self.function_name}-{hashlib.sha256(key.encode()).hexdigest()[:24]}.nbc"


def iter_cache_directories() -> Iterator[Path]:
    """Yield the cache directories in order of preference. The first writable one is written."""
    if configured := os.environ.get("NUMBA_CACHE_DIR"):
        yield Path(configured, "ocsvm")
        return
    if (user_directory := Path(user_cache_dir("ocsvm", appauthor=False))).is_absolute():
        yield user_directory  # it is relative for a user without a home directory
    yield PACKAGE_DIRECTORY / "__pycache__"
    if sys.platform != "win32":
        # The files hold executable code, so nobody else may have write access to the directory.
        with suppress(OSError):
            private_directory = Path(tempfile.gettempdir(), f"ocsvm-cache-{os.getuid()}")
            private_directory.mkdir(0o700, exist_ok=True)
            status = private_directory.lstat()
            if status.st_uid == os.getuid() and not status.st_mode & 0o022:
                yield private_directory


@cache
def _hash_sources(source_path: str) -> str:
    paths = Path(source_path), *(PACKAGE_DIRECTORY / name for name in INLINED_SOURCES)
    return hashlib.sha256(b"".join(path.read_bytes() for path in paths)).hexdigest()


@cache
def _log_compilation() -> None:
    """Log once for each process. Without a logging configuration, this goes to stderr."""
    logging.getLogger("ocsvm_cli").warning(
        "Compiling numerical routines for this processor. Later runs load them from a cache."
    )
