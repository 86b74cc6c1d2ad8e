"""Returning the memory of freed arrays to the system."""

import ctypes
import platform


def trim_heap() -> None:
    """Release the free pages that glibc keeps, which the allocator of Polars cannot use."""
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).malloc_trim(0)
